#pragma once

#include <string>

#include "search/pacer.h"
#include "search/task_gauge.h"
#include "search/trials.h"

namespace gpuseat::search {

/// With as many tasks as this on a card, few programs gain much more or lose much.
inline constexpr int kUsualPerCard = 8;

/// What only the batch knows of a card.
struct Supply {
  int running = 0;
  int waiting = 0;  ///< its part of the tasks that are yet to start
  int most = 1;     ///< that memory, MPS, the cores and the time limits allow
};

/// Finds how many tasks should work on one card: by their launches, or where those say nothing, by how soon
/// tasks finish.
class Autopilot {
 public:
  /// `takes_turns` if tasks are expected to load the library, so that too many can be held at once.
  Autopilot(int first, bool takes_turns) : climb_(first), takes_turns_(takes_turns) {
    finished_.restart(first);
  }

  /// One that searches for nothing, and only keeps this many at work.
  static Autopilot fixed_at(int count);

  /// Every kStepSeconds. Returns the tasks to hold.
  const Ints& step(const TaskReadings& readings, const Supply& supply, double now);
  /// A mark to hand back when the task has ended.
  long task_started(double now) { return finished_.task_started(now); }
  /// `before_work` is absent for a task that made no launch that was seen.
  void task_ended(long mark, double seconds, std::optional<double> before_work, const Supply& supply,
                  double now);

  /// How many to have started.
  [[nodiscard]] int to_start(const Supply& supply, double now) const;
  [[nodiscard]] int best() const { return climb_.best(); }
  [[nodiscard]] bool may_rise(double now) const { return climb_.more_may_pay(now).has_value(); }
  [[nodiscard]] bool mostly_starting() const { return pacer_.mostly_starting(); }

  /// What it has found while the card had enough tasks.
  struct Finding {
    int count = 1;
    std::map<int, double> curve = {};  ///< the throughput with each number, over that with `count`
    bool by_launches = false;
    bool more_may_pay = false;
  };
  [[nodiscard]] const std::optional<Finding>& finding() const { return finding_; }

 private:
  [[nodiscard]] bool goes_by_launches() const { return trials_.comparisons() > 0; }
  void climb_from(int count);
  void take_rate(Gain rate, const Supply& supply, double now);
  void note_finding(double now);

  Climb climb_;
  bool takes_turns_;
  bool is_fixed_ = false;
  bool is_tail_ = false;  ///< too few are left to say what is best
  int cut_to_ = 0;        ///< since it had only so many tasks, or room for them
  int uncut_ = 0;         ///< its best before that
  Trials trials_;
  Pacer pacer_;
  TaskGauge finished_;
  std::optional<int> tried_;       ///< by finished tasks
  std::optional<Gain> best_rate_;  ///< likewise
  std::optional<Finding> finding_;
};

}  // namespace gpuseat::search
