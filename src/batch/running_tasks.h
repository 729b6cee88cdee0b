#pragma once

#include "batch/machine.h"
#include "batch/task_log.h"
#include "batch/task_queue.h"

namespace gpuseat::batch {

struct Running {
  ClaimedTask claimed;
  Slot slot;
  TaskLog log;
  std::optional<double> most_seconds = {};
  pid_t pid = 0;
  int peak_mib = 0;
  int most_beside = 0;  ///< on its card
  /// Set once it is being stopped, after which its own status says nothing.
  std::optional<Outcome> verdict = {};
  bool lost_its_daemon = false;
  bool needs_more_room = false;  ///< if it runs again
};

/// The tasks that have started and not yet ended, by their process trees. It stops them.
class RunningTasks {
 public:
  explicit RunningTasks(const Machine& machine) : machine_(machine) {}

  void start(const exec::Program& program, Running task);
  /// For one that has ended.
  std::pair<Running, autopilot::Pauser::Times> remove(exec::TreeId tree);
  /// Each keeps the first verdict that it is given.
  void stop(const Ints& trees, Outcome verdict, exec::Step first, double warning_seconds = 0);
  /// Notes each task's GPU memory, and whether it has a context yet.
  void read_cards();

  [[nodiscard]] bool empty() const { return tasks_.empty(); }
  [[nodiscard]] Running& at(exec::TreeId tree) { return tasks_.at(tree); }
  [[nodiscard]] auto begin() { return tasks_.begin(); }
  [[nodiscard]] auto end() { return tasks_.end(); }
  [[nodiscard]] Ints where(const std::function<bool(const Running&)>& wanted) const;
  [[nodiscard]] Holdings holdings() const;
  [[nodiscard]] const autopilot::Pauser& pauser() const { return pauser_; }

  [[nodiscard]] double seconds_awake(exec::TreeId tree) const;
  /// In whole tasks, of which one takes `usual_seconds`.
  [[nodiscard]] double work_left_on(int card, double usual_seconds) const;
  /// Whether more tasks at once could make one pass its own time limit, or that of the batch.
  [[nodiscard]] bool are_short_of_time(double usual_seconds, double batch_seconds) const;

 private:
  const Machine& machine_;
  std::map<exec::TreeId, Running> tasks_;
  autopilot::Pauser pauser_;
};

}  // namespace gpuseat::batch
