#pragma once

#include <map>

#include "topology/meters.h"

namespace gpuseat::engine {

/// What one process tree has on the GPUs.
struct GpuUse {
  int mib = 0;
  Ints pids = {};
};

/// Asks the driver what some process trees do on their cards.
class CardWatch {
 public:
  /// Without `counters` it leaves those to profilers.
  CardWatch(const Node& node, Ints gpus, bool counters)
      : gpus_(std::move(gpus)),
        meters_(topology::meters_for(node, gpus_, counters ? gpu::Detail::kCheap : gpu::Detail::kProcesses)) {
  }

  /// For each of these first processes, with all that it has started.
  std::map<pid_t, GpuUse> read(const std::vector<pid_t>& firsts);
  /// The last reading of a GPU, unless another process was on it, whose work would count too.
  [[nodiscard]] const gpu::Reading* own_reading(int gpu) const;

 private:
  Ints gpus_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
  std::map<int, gpu::Reading> own_readings_;
};

}  // namespace gpuseat::engine
