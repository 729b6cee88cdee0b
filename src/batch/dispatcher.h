#pragma once

#include "batch/sizing.h"
#include "batch/task_queue.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// Offers the tasks at the front of the queue to `admit`, as far as the time that is left allows.
class Dispatcher {
 public:
  /// `deadline` and every `now` are seconds on one clock.
  Dispatcher(const Journal& journal, const BatchOptions& options, bool has_gpus, double now, double deadline);

  void move_deadline(double deadline) { deadline_ = deadline; }

  /// Warns of the tasks that no wait would help.
  void name_misfits(const admit::Capacity& capacity, const launch::Say& say) const;
  /// For the user; empty if it fits.
  [[nodiscard]] std::string misfit(int task, const admit::Capacity& capacity) const;

  /// The grant's demand has the task as its id. Cards that are `closed` take none for now.
  std::optional<admit::Grant> next(const admit::Capacity& capacity, const admit::Grants& held,
                                   const Ints& closed, double now);
  [[nodiscard]] admit::Demand demand_of(int task) const;
  /// Until then no task is held back for lack of time, so that every run gets something done.
  void task_ended() { knows_pace_ = true; }
  /// It ran out of GPU memory beside this many, and will have fewer beside it. It keeps its place for a
  /// moment, in which the others may fail of the same shortage, and then goes last so as to hold nobody up.
  void give_more_room(int task, int beside, double now);

  [[nodiscard]] TaskQueue& queue() { return queue_; }
  /// Why it has passed tasks over, if it has.
  [[nodiscard]] const std::string& reason() const { return reason_; }
  /// Whether the end is too near for a usual task.
  [[nodiscard]] bool is_out_of_time(double now) const;

 private:
  [[nodiscard]] bool outlasts_a_run(int task) const;
  [[nodiscard]] std::string obstacle(int task, const admit::Capacity& capacity, double now) const;

  const Journal& journal_;
  const BatchOptions& options_;
  bool has_gpus_;
  double deadline_;
  double whole_run_;
  TaskQueue queue_;
  std::map<int, int> most_beside_;
  std::map<int, double> first_until_;
  bool knows_pace_ = false;
  std::string reason_;
};

}  // namespace gpuseat::batch
