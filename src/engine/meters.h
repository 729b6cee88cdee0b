#pragma once

#include <map>

#include "engine/engine.h"
#include "launch/launch.h"
#include "meter/page.h"
#include "search/reading.h"

namespace gpuseat::engine {

/// The engine's side of the library in each task: it reads their launches, and holds them.
class TaskMeters {
 public:
  /// What a task did with its time, if it launched at all.
  struct Times {
    double held = 0;
    std::optional<double> before_work = {};
  };

  /// Has the program load the library, unless something stands in the way, and then returns null.
  meter::Page* add(int task, int card, const launch::Launch& launch, const programs::Requirements& needs,
                   Environment& env);
  Times remove(int task);

  /// On the clock by which it is `now`.
  search::TaskReadings read(int card, double now);
  /// On the clock of `engine`, whose time limits grow by what the tasks have waited for their turns.
  search::TaskReadings read(int card, Engine& engine);
  /// Lets all others of the card go.
  void hold(int card, const Ints& tasks);
  [[nodiscard]] meter::Page& page(int task) { return tasks_.at(task).page; }
  [[nodiscard]] bool lost_a_kernel(int task) const {
    return tasks_.contains(task) && tasks_.at(task).page.read().lost_kernels > 0;
  }
  [[nodiscard]] bool empty() const { return tasks_.empty(); }

 private:
  struct Task {
    int card = 0;
    long serial = 0;
    meter::Page page;
    double started = meter::Page::now();
    std::uint64_t launches = 0;
    double held_seconds = 0;
    double last_launch = started;
  };

  std::map<int, Task> tasks_;
  long added_ = 0;
};

}  // namespace gpuseat::engine
