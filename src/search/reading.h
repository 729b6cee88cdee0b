#pragma once

#include <cstdint>
#include <optional>
#include <vector>

/// How many tasks should share a card, found while they run. There is no process and no clock in here: all
/// times are seconds on the caller's.
namespace gpuseat::search {

/// What the library inside a task's processes has counted since it started.
struct TaskReading {
  /// A call that waits for GPU memory, or for room in MPS.
  struct Lack {
    std::int64_t wanted_mib = 0;  ///< with what the process has already
    double since = 0;
  };

  int task = 0;
  std::uint64_t launches = 0;  ///< of kernels and graphs
  double held_seconds = 0;     ///< for which a launch has waited for its turn
  double last_launch = 0;      ///< or its start
  bool has_context = false;
  bool is_opening = false;  ///< it is starting CUDA or making or ending a context, or waits to
  bool is_stopping = false;
  std::optional<Lack> lack = {};
};

/// Of the tasks on one card, the oldest first.
using TaskReadings = std::vector<TaskReading>;

/// The logarithm of one throughput over another, and its standard error.
struct Gain {
  double value = 0;
  double error = 0;
};

}  // namespace gpuseat::search
