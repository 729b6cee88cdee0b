#pragma once

#include "batch/packing.h"
#include "batch/task_queue.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// Says which task starts next and where, going by the room on the node and the time that is left.
class Dispatcher {
 public:
  struct Choice {
    int task;
    Holding holding;
  };

  /// `deadline` and every `now` are seconds on one clock.
  Dispatcher(const Journal& journal, double now, double deadline);

  void move_deadline(double deadline) { deadline_ = deadline; }

  /// Warns of the tasks that no wait would help.
  void name_misfits(const Room& room, const launch::Say& say) const;

  std::optional<Choice> next(const Room& room, const Holdings& held, const Ints& closed, double now);
  [[nodiscard]] Needs needs_of(int task) const;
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
  [[nodiscard]] std::string obstacle(const Room& room, const Needs& needs, double now) const;

  const Journal& journal_;
  double deadline_;
  double whole_run_;
  TaskQueue queue_;
  std::map<int, int> most_beside_;
  std::map<int, double> first_until_;
  bool knows_pace_ = false;
  std::string reason_;
};

}  // namespace gpuseat::batch
