#pragma once

#include <map>

#include "topology/meters.h"

namespace gpuseat::engine {

/// Asks the driver how much memory some process trees have on their cards.
class CardWatch {
 public:
  CardWatch(const Node& node, const Ints& gpus)
      : meters_(topology::meters_for(node, gpus, gpu::Detail::kProcesses)) {}

  /// In MiB, for each of these first processes with all that it has started.
  std::map<pid_t, int> read(const std::vector<pid_t>& firsts);

 private:
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
};

}  // namespace gpuseat::engine
