#pragma once

#include <functional>
#include <map>

#include "autopilot/warm_up.h"
#include "base/lists.h"

namespace gpuseat::autopilot {

/// The tasks of one card at one moment.
struct Census {
  int started = 0;    ///< with those that are paused, or have no CUDA context
  int working = 0;    ///< awake, with a context, and warmed up
  int pausable = 0;   ///< of those, now
  SetUp set_up = {};  ///< of those that are working
  int warming = 0;    ///< awake, with a context, and perhaps at work already
};

/// How many tasks of a card may work.
struct Quota {
  int most = 0;
  WarmUp warm_up = {};  ///< until a task counts, or is paused
};

/// Keeps the times of tasks, and says which of tune's copies to pause and to wake. A batch pauses none. Tasks
/// go by numbers that grow as they start.
class Pauser {
 public:
  struct Times {
    double awake = 0;
    double working = 0;  ///< with a context
  };

  void add(int task, int card, bool may_pause, double now);
  void remove(int task) { tasks_.erase(task); }
  /// Its processes that the driver lists now, and their memory.
  void saw(int task, const Ints& pids, int mib, double now);

  /// The tasks to pause (true) or wake, in that order.
  std::vector<std::pair<int, bool>> balance(const std::function<Quota(int card)>& quota_of, double now);

  [[nodiscard]] Census census(int card, double now, const WarmUp& warm_up = {}) const;
  [[nodiscard]] Times times(int task, double now) const;

 private:
  struct Task {
    int card;
    bool may_pause;
    double updated;
    Times times = {};
    Ints pids = {};
    SetUpWatch watch = {};
    bool paused = false;

    [[nodiscard]] bool works() const { return !paused && watch.has_context(); }
    [[nodiscard]] Times times_at(double now) const;
    [[nodiscard]] SetUp set_up(double now) const { return watch.at(times_at(now).working); }
    [[nodiscard]] bool is_pausable(double now) const;
    void update(double now);
  };

  static void balance_card(std::vector<Task*>& tasks, const Quota& quota, double now);

  std::map<int, Task> tasks_;
};

}  // namespace gpuseat::autopilot
