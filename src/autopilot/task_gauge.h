#pragma once

#include <deque>
#include <optional>

#include "autopilot/score.h"
#include "base/statistics.h"

namespace gpuseat::autopilot {

/// Making a CUDA context is much of the time of a task that is shorter than this.
inline constexpr double kShortTaskSeconds = 3;

/// Reads throughput, in tasks a second, off the time that tasks take while a known number of them run.
class TaskGauge {
 public:
  /// Only tasks that start from now on count. `differs` says that they are unlike those that run.
  void restart(int at_once, bool differs);
  /// A mark to hand back when the task has ended.
  long task_started(double now);
  std::optional<Score> task_ended(long mark, double now);

  [[nodiscard]] long next_mark() const { return first_mark_ + static_cast<long>(timed_.size()); }
  /// Of the tasks of the last score.
  [[nodiscard]] double mean_seconds() const { return mean_seconds_; }

 private:
  struct Timed {
    double started = 0;
    std::optional<double> seconds = {};
  };

  int at_once_ = 1;
  bool differs_ = false;
  /// They count in the order of their starts: the first to end would be the short ones.
  std::deque<Timed> timed_;
  long first_mark_ = 0;  ///< of timed_
  int counted_ = 0;      ///< since the restart
  Sample seconds_;
  double began_ = 0;
  double last_spread_ = 0;
  double mean_seconds_ = 0;
};

}  // namespace gpuseat::autopilot
