#pragma once

#include <map>

#include "search/reading.h"

namespace gpuseat::search {

/// Says how many tasks to have started so that a given number are at work: spare ones that start up while the
/// others work, and at the end all that are left, so that no last wave leaves the card half idle.
class Pacer {
 public:
  void see(const TaskReadings& readings, double now);
  /// `seconds` are without those in which it was held, and `before_work` those up to its first launch.
  void task_ended(double seconds, double before_work);

  /// `wanted` have started in any case.
  [[nodiscard]] int to_start(int at_work, int unfinished, int wanted = 0) const;
  [[nodiscard]] bool has_seen_an_end() const { return ended_ > 0; }
  /// Whether tasks spend more time on starting than on work.
  [[nodiscard]] bool mostly_starting() const { return starting_ > working_; }

 private:
  struct Task {
    double first_launch = 0;
    double launches = 0;
  };

  double ended_ = 0;  ///< this and the next two are sums in which the last tasks weigh most
  double starting_ = 0;
  double working_ = 0;
  std::map<int, Task> tasks_;  ///< those that have launched
  double last_launches_ = 0;   ///< of the task that ended last
  bool are_alike_ = false;
  int about_to_end_ = 0;  ///< sooner than another task could be ready
};

}  // namespace gpuseat::search
