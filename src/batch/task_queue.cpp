#include "batch/task_queue.h"

namespace gpuseat::batch {

std::optional<ClaimedTask> TaskQueue::take() {
  while (has_more()) {
    const int task = again_.empty() ? cursor_++ : again_.front();
    if (!again_.empty()) again_.pop_front();
    if (auto claimed = take(task)) return claimed;
  }
  return std::nullopt;
}

std::optional<ClaimedTask> TaskQueue::take(int task) {
  if (is_final(journal_.state(task).outcome)) return std::nullopt;
  if (os::Descriptor claim = journal_.claim(task)) return ClaimedTask{task, std::move(claim)};
  elsewhere_.push_back(task);
  return std::nullopt;
}

int TaskQueue::revisit() {
  std::erase_if(elsewhere_, [&](int task) {
    if (is_final(journal_.state(task).outcome)) return true;
    if (journal_.is_claimed(task)) return false;
    put_back(task);
    return true;
  });
  return static_cast<int>(elsewhere_.size());
}

}  // namespace gpuseat::batch
