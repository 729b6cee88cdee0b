#pragma once

#include <deque>

#include "batch/journal.h"

namespace gpuseat::batch {

/// The order in which this copy takes tasks.
class TaskQueue {
 public:
  /// The tasks that `goes_last` picks come after all others before the same barrier.
  TaskQueue(const Journal& journal, std::function<bool(int task)> goes_last)
      : journal_(journal), goes_last_(std::move(goes_last)) {}

  /// The next few hundred tasks that may start, the longest waiting first.
  const std::deque<int>& front();
  /// Needs a Journal::Turn. The task leaves the front. Returns its claim if it is unfinished and nobody runs
  /// it.
  os::Descriptor take(int task);
  /// It is not for this run. False if it is not at the front.
  bool set_aside(int task);
  /// While those that were found running still are, the next ones that the journal shows as running are taken
  /// to be so too, with no question to the file system. True for such a one.
  bool leave_to_others(int task);
  void put_back(int task) { front_.push_front(task); }
  void put_last(int task) { last_.push_back(task); }
  /// It comes first, as soon as no barrier is in its way.
  void promote(int task);

  /// Looks again at the tasks that others were running, and returns how many they still are. It asks the file
  /// system about a few of them only, unless it finds one abandoned.
  int revisit();
  [[nodiscard]] bool has_more() const {
    return cursor_ < journal_.tasks().size() || !front_.empty() || !last_.empty();
  }
  /// Those of a peer, or of a killed batch.
  [[nodiscard]] const std::deque<int>& running_elsewhere() const { return elsewhere_; }

 private:
  [[nodiscard]] bool is_at_closed_barrier();
  void offer(int task);

  const Journal& journal_;
  std::function<bool(int)> goes_last_;
  int cursor_ = 0;
  int independent_cursor_ = 0;
  std::size_t next_barrier_ = 0;
  int ended_ = 0;  ///< all tasks before this one have
  bool one_failed_ = false;
  std::deque<int> front_;
  std::deque<int> last_;
  std::deque<int> elsewhere_;
  Ints promoted_;        ///< that the cursor has not reached
  std::set<int> ahead_;  ///< of the cursor, and offered already
};

}  // namespace gpuseat::batch
