#pragma once

#include "batch/cards.h"
#include "batch/task_log.h"

namespace gpuseat::batch {

/// What a batch keeps of a task that runs, besides the engine's attempt.
struct Running {
  os::Descriptor claim;
  TaskSeat seat;
  TaskLog log;
  int peak_mib = 0;
  int most_beside = 0;  ///< on its card
  bool lost_its_daemon = false;
};

/// By task.
using RunningTasks = std::map<int, Running>;

inline admit::Grants grants_of(const RunningTasks& running) {
  admit::Grants held;
  for (const auto& [task, one] : running) held.push_back(&one.seat.grant);
  return held;
}

}  // namespace gpuseat::batch
