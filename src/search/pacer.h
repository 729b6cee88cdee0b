#pragma once

namespace gpuseat::search {

/// Says how many tasks to have started so that a given number are at work: spare ones that start up while the
/// others work, and at the end all that are left, so that no last wave leaves the card half idle.
class Pacer {
 public:
  /// `seconds` are without those in which it was held, and `before_work` those up to its first launch.
  void task_ended(double seconds, double before_work);

  [[nodiscard]] int to_start(int at_work, int unfinished) const;
  /// Whether tasks spend more time on starting than on work.
  [[nodiscard]] bool mostly_starting() const { return starting_ > working_; }

 private:
  double starting_ = 0;  ///< of the tasks that ended last
  double working_ = 0;
};

}  // namespace gpuseat::search
