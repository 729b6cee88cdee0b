#pragma once

#include <deque>

#include "batch/journal.h"

namespace gpuseat::batch {

struct ClaimedTask {
  int task = 0;
  os::Descriptor claim;
};

/// The order in which this copy takes tasks. Every call needs a Journal::Turn.
class TaskQueue {
 public:
  explicit TaskQueue(const Journal& journal) : journal_(journal) {}

  /// The next task that is unfinished and that nobody runs.
  std::optional<ClaimedTask> take();
  /// This very task, on the same terms.
  std::optional<ClaimedTask> take(int task);
  void put_back(int task) { again_.push_back(task); }

  /// Looks again at the tasks that others were running, and returns how many they still are.
  int revisit();
  [[nodiscard]] bool has_more() const { return cursor_ < journal_.tasks().size() || !again_.empty(); }
  /// Those of a peer, or of a killed batch.
  [[nodiscard]] const std::vector<int>& running_elsewhere() const { return elsewhere_; }

 private:
  const Journal& journal_;
  int cursor_ = 0;
  std::deque<int> again_;
  std::vector<int> elsewhere_;
};

}  // namespace gpuseat::batch
