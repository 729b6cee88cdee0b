#pragma once

#include "batch/options.h"
#include "batch/pacer.h"
#include "batch/room.h"

namespace gpuseat::batch {

using Say = std::function<void(std::string_view kind, const std::string& text)>;

/// How many tasks run at once: as asked, within MPS's and memory's limits, or as the pacer finds best.
class Slots {
 public:
  /// Arranges the room for at most `tasks`.
  Slots(Room& room, Options seating, const BatchOptions& options, int tasks, Say say);

  int task_started() { return pacer_ ? pacer_->task_started() : 0; }
  void task_ended(int mark, double seconds, int waiting);
  /// After a task ran out of GPU memory beside `others`. True if fewer will run, so that it should try again.
  bool make_room(int others);

  /// The share for a task on this seat when `waiting` others are yet to start, and those on its GPU have the
  /// work of `beside` whole tasks left.
  [[nodiscard]] std::optional<int> share_for(const Seat& seat, int waiting, double beside) const;

 private:
  void arrange(int seats);
  [[nodiscard]] int most_by_cores() const;

  Room& room_;
  Options seating_;
  Say say_;
  int most_per_card_;
  std::optional<Pacer> pacer_;
  int level_ = 0;
  std::int64_t largest_task_mib_ = 0;
  os::Deadline next_reading_{os::Milliseconds(0)};
};

}  // namespace gpuseat::batch
