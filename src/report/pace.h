#pragma once

#include <optional>
#include <vector>

namespace gpuseat::report {

/// How far a run of a batch has come.
struct Pace {
  double seconds = 0;
  int ended = 0;
  double task_seconds = 0;        ///< of those, together
  std::vector<double> ages = {};  ///< of the tasks that are running
  int waiting = 0;
};

/// Nothing until a task has ended, or once all have.
std::optional<double> seconds_left(const Pace& pace);

}  // namespace gpuseat::report
