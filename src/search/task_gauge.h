#pragma once

#include <deque>
#include <optional>

#include "base/statistics.h"
#include "search/reading.h"

namespace gpuseat::search {

/// Reads the logarithm of the throughput, in tasks a second, off the time that tasks take while a known
/// number of them run.
class TaskGauge {
 public:
  /// Only tasks that start from now on count.
  void restart(int at_once);
  /// A mark to hand back when the task has ended.
  long task_started(double now);
  std::optional<Gain> task_ended(long mark, double now);

 private:
  struct Timed {
    double started = 0;
    std::optional<double> seconds = {};
  };

  [[nodiscard]] long next_mark() const { return first_mark_ + static_cast<long>(timed_.size()); }

  int at_once_ = 1;
  /// They count in the order of their starts: the first to end would be the short ones.
  std::deque<Timed> timed_;
  long first_mark_ = 0;  ///< of timed_
  int counted_ = 0;      ///< since the restart
  Sample seconds_;
  double began_ = 0;
  double last_spread_ = 0;
};

}  // namespace gpuseat::search
