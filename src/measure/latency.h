#pragma once

#include "measure/bench.h"
#include "measure/timing.h"

namespace gpuseat::measure {

enum class Arrangement { kThreads, kSameDevice, kProcesses, kMps };

struct LatencyRow {
  Arrangement arrangement = Arrangement::kThreads;
  std::vector<Worker> workers;
  Timing launch;
  Timing copy;
};

struct Latency {
  Node node;
  int gpus = 0;
  std::vector<LatencyRow> rows;
  Strings faults;  ///< where a worker was not where it was put
};

/// For 1, 2, 4 and so on up to `most`. With `same_device`, the classic mistake takes the place of the
/// processes.
Latency measure_latency(const BenchOptions& request, std::optional<int> most, bool same_device);

}  // namespace gpuseat::measure
