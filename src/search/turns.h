#pragma once

#include <cmath>
#include <deque>
#include <map>

#include "base/lists.h"
#include "search/reading.h"

namespace gpuseat::search {

/// How often the tasks are to be read, which is also the shortest turn.
inline constexpr double kStepSeconds = 0.025;

/// Lets some of a card's tasks launch at a time, all in equal measure. Only tasks that launch take part: one
/// that is starting, or works on the CPU for a while, is neither held nor counted.
class Turns {
 public:
  /// What one of them did since the last step.
  struct Step {
    int task = 0;
    std::uint64_t launches = 0;
    double awake_seconds = 0;
  };

  /// Takes the readings in, and returns what the working tasks did.
  std::vector<Step> see(const TaskReadings& readings, double now);
  /// Says who is to be held from now on, so that `awake` are not.
  const Ints& deal(int awake, double now);

  [[nodiscard]] int working() const { return length(order_); }
  /// With fewer awake, some would wait for too long.
  [[nodiscard]] int fewest_awake() const;
  /// In which each has had a turn.
  [[nodiscard]] double round_seconds(int awake) const;

 private:
  struct Task {
    std::uint64_t launches = 0;
    double held_seconds = 0;
    double active_at = -HUGE_VAL;
  };

  [[nodiscard]] double turn_seconds(int awake) const;

  std::map<int, Task> tasks_;
  std::deque<int> order_;  ///< the working tasks, those that are awake first
  Ints held_;
  double last_step_ = 0;
  double turn_began_ = 0;
};

}  // namespace gpuseat::search
