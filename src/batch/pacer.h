#pragma once

#include <optional>

#include "base/statistics.h"

namespace gpuseat::batch {

/// Finds, from the tasks' own durations, how many on a GPU get the most done. It tries more for as long as
/// that pays, else fewer, and then stays.
class Pacer {
 public:
  explicit Pacer(int level) : level_(level), best_level_(level) {}

  [[nodiscard]] int level() const { return level_; }
  /// A mark to hand back when the task has ended.
  int task_started();
  /// `most` is what cores and memory allow now, and `waiting` how many tasks for each GPU are yet to start.
  void task_ended(int mark, double seconds, int most, int waiting);

 private:
  void move_to(int level);
  void judge(int most, int waiting);

  int level_;
  int best_level_;
  std::optional<Sample> best_;
  bool rising_ = true;
  bool has_gained_ = false;
  bool settled_ = false;

  // The tasks that are timed are chosen as they start: the first to end would be the short ones.
  int round_ = 1;
  int started_ = 0;
  int unfinished_ = 0;
  Sample durations_;
};

}  // namespace gpuseat::batch
