#pragma once

#include "search/climb.h"
#include "search/launch_gauge.h"

namespace gpuseat::search {

/// Carries a climb's comparisons out on a card's running tasks, by letting more or fewer of them launch.
class Trials {
 public:
  /// Call it every kStepSeconds. Returns the tasks to hold.
  const Ints& step(const TaskReadings& readings, Climb& climb, double now);
  /// In place of step(), for a number that is not in question.
  const Ints& keep(const TaskReadings& readings, int awake, double now);
  /// After the climb was changed from outside.
  void restart() { awake_ = 0; }

  [[nodiscard]] const Turns& turns() const { return turns_; }
  /// That it has made.
  [[nodiscard]] int comparisons() const { return comparisons_; }
  /// The window that the last step completed, if it did, with the number that was awake.
  [[nodiscard]] const std::optional<std::pair<int, Window>>& completed() const { return completed_; }

 private:
  void close_window(Climb& climb, double now);
  void open_window(int awake, double now);

  Turns turns_;
  int awake_ = 0;
  Window window_;
  double counts_from_ = 0;
  double last_step_ = 0;
  std::optional<Window> before_;
  std::optional<std::pair<int, Window>> trial_;
  std::optional<std::pair<int, Window>> completed_;
  int failures_ = 0;  ///< comparisons in a row that had too few launches
  int comparisons_ = 0;
};

}  // namespace gpuseat::search
