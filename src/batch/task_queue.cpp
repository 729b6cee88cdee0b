#include "batch/task_queue.h"

namespace gpuseat::batch {
namespace {

constexpr std::size_t kFrontSize = 512;

}  // namespace

bool TaskQueue::is_at_closed_barrier() {
  const std::vector<sources::Barrier>& barriers = journal_.tasks().barriers();
  for (; next_barrier_ < barriers.size() && barriers[next_barrier_].before == cursor_; ++next_barrier_) {
    for (; ended_ < cursor_ && is_final(journal_.state(ended_).outcome); ++ended_)
      one_failed_ = one_failed_ || is_failure(journal_.state(ended_).outcome);
    if (ended_ < cursor_ || (one_failed_ && barriers[next_barrier_].needs_success)) return true;
  }
  return false;
}

const std::deque<int>& TaskQueue::front() {
  for (; front_.size() < kFrontSize && cursor_ < journal_.tasks().size() && !is_at_closed_barrier();
       ++cursor_) {
    if (!is_final(journal_.state(cursor_).outcome)) (goes_last_(cursor_) ? last_ : front_).push_back(cursor_);
  }
  if (front_.size() >= kFrontSize || last_.empty()) return front_;
  // In turns, if each run gets to only some of them.
  std::ranges::stable_sort(last_, {}, [&](int task) { return journal_.state(task).attempts; });
  front_.insert(front_.end(), last_.begin(), last_.end());
  last_.clear();
  return front_;
}

bool TaskQueue::set_aside(int task) {
  const auto found = std::ranges::find(front_, task);
  if (found == front_.end()) return false;
  front_.erase(found);
  return true;
}

std::optional<ClaimedTask> TaskQueue::take(int task) {
  set_aside(task);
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
