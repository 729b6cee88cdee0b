#pragma once

#include <map>

#include "launch/meters.h"

namespace gpuseat::batch {

/// Asks the driver how much GPU memory each task has.
class MemoryWatch {
 public:
  MemoryWatch(const Node& node, const Ints& gpus)
      : meters_(launch::meters_for(node, gpus, gpu::Detail::kProcesses)) {}

  /// In MiB over all its GPUs, for each of these first processes with all that it has started.
  std::map<pid_t, int> read(const std::vector<pid_t>& firsts);

 private:
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
};

}  // namespace gpuseat::batch
