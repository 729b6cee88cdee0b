#pragma once

#include <functional>
#include <map>

#include "base/lists.h"

namespace gpuseat::autopilot {

/// The tasks of one card at one moment.
struct Census {
  int started = 0;      ///< with those that are paused, or have no CUDA context
  int working = 0;      ///< awake, with a context, and warmed up
  int pausable = 0;     ///< of those, now
  double youngest = 0;  ///< the least seconds for which one of those has had its context
};

/// How many tasks of a card may work.
struct Quota {
  int most = 0;
  /// All take turns, so that they end together. Otherwise the newest wait.
  bool in_turns = false;
  double warm_up = 0;  ///< from a task's context until it counts, or is paused
};

/// Says which tasks to pause and to wake, and keeps their times. Tasks go by numbers that grow as they start.
class Pauser {
 public:
  struct Times {
    double awake = 0;
    double working = 0;  ///< with a context
  };

  void add(int task, int card, bool may_pause, double now);
  void remove(int task) { tasks_.erase(task); }
  /// Its processes that the driver lists now.
  void saw(int task, const Ints& pids, double now);
  /// For a task that is being stopped, which wakes it.
  void exempt(int task, double now);

  /// The tasks to pause (true) or wake, in that order.
  std::vector<std::pair<int, bool>> balance(const std::function<Quota(int card)>& quota_of, double now);

  [[nodiscard]] Census census(int card, double now, double warm_up = 0) const;
  [[nodiscard]] Times times(int task, double now) const;

 private:
  struct Task {
    int card;
    bool may_pause;
    double updated;
    Times times = {};
    Ints pids = {};
    double worked_before = 0;    ///< these processes came
    double context_seconds = 0;  ///< that they probably need for their contexts
    bool paused = false;
    double since = 0;      ///< it was last paused
    double turn_ends = 0;  ///< of one that was woken only so as not to be paused for too long

    [[nodiscard]] bool works() const { return !paused && !pids.empty(); }
    [[nodiscard]] Times times_at(double now) const;
    /// Below 0 while it makes its context.
    [[nodiscard]] double age(double now) const;
    [[nodiscard]] bool is_pausable(double now) const;
    void update(double now);
  };

  static void balance_card(std::vector<Task*>& tasks, Quota quota, double now);

  std::map<int, Task> tasks_;
};

}  // namespace gpuseat::autopilot
