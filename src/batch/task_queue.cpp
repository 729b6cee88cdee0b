#include "batch/task_queue.h"

namespace gpuseat::batch {
namespace {

constexpr std::size_t kFrontSize = 512;
constexpr int kClaimsLookedAt = 2;

}  // namespace

bool TaskQueue::is_at_closed_barrier() {
  const TaskList& tasks = journal_.tasks();
  for (; next_barrier_ < tasks.barriers().size() && tasks.barriers()[next_barrier_].before == cursor_;
       ++next_barrier_) {
    for (; ended_ < cursor_ && (tasks.is_independent(ended_) || is_final(journal_.state(ended_).outcome));
         ++ended_)
      one_failed_ =
          one_failed_ || (!tasks.is_independent(ended_) && is_failure(journal_.state(ended_).outcome));
    if (ended_ < cursor_ || (one_failed_ && tasks.barriers()[next_barrier_].needs_success)) return true;
  }
  return false;
}

void TaskQueue::offer(int task) {
  if (!is_final(journal_.state(task).outcome)) (goes_last_(task) ? last_ : front_).push_back(task);
}

const std::deque<int>& TaskQueue::front() {
  const TaskList& tasks = journal_.tasks();
  bool is_held_up = false;
  for (; front_.size() < kFrontSize && cursor_ < tasks.size() && !(is_held_up = is_at_closed_barrier());
       ++cursor_) {
    if (ahead_.erase(cursor_) == 0) offer(cursor_);
  }
  for (independent_cursor_ = std::max(independent_cursor_, cursor_);
       is_held_up && independent_cursor_ < tasks.size(); ++independent_cursor_) {
    if (tasks.is_independent(independent_cursor_) && ahead_.insert(independent_cursor_).second)
      offer(independent_cursor_);
  }
  const int next_barrier =
      next_barrier_ < tasks.barriers().size() ? tasks.barriers()[next_barrier_].before : tasks.size();
  std::erase_if(promoted_, [&](int task) {
    if (task >= next_barrier && !tasks.is_independent(task)) return false;
    if (set_aside(task) || std::erase(last_, task) > 0 || (task >= cursor_ && ahead_.insert(task).second))
      put_back(task);
    return true;
  });
  if (front_.size() >= kFrontSize || last_.empty()) return front_;
  // In turns, if each run gets to only some of them.
  std::ranges::stable_sort(last_, {}, [&](int task) { return journal_.state(task).attempts; });
  front_.insert(front_.end(), last_.begin(), last_.end());
  last_.clear();
  return front_;
}

void TaskQueue::promote(int task) { promoted_.push_back(task); }

bool TaskQueue::set_aside(int task) {
  const auto found = std::ranges::find(front_, task);
  if (found == front_.end()) return false;
  front_.erase(found);
  return true;
}

bool TaskQueue::leave_to_others(int task) {
  if (journal_.state(task).outcome != Outcome::kRunning || length(elsewhere_) < kClaimsLookedAt) return false;
  set_aside(task);
  elsewhere_.push_back(task);
  return true;
}

os::Descriptor TaskQueue::take(int task) {
  set_aside(task);
  if (is_final(journal_.state(task).outcome)) return {};
  os::Descriptor claim = journal_.locks().claim(journal_.tasks().key(task));
  if (!claim) elsewhere_.push_back(task);
  return claim;
}

int TaskQueue::revisit() {
  std::erase_if(elsewhere_, [&](int task) { return is_final(journal_.state(task).outcome); });
  // Those that were given back come first, and the others have their turns.
  std::stable_partition(elsewhere_.begin(), elsewhere_.end(),
                        [&](int task) { return journal_.state(task).outcome != Outcome::kRunning; });
  for (int claimed = 0; claimed < std::min(kClaimsLookedAt, length(elsewhere_));) {
    const int task = elsewhere_.front();
    elsewhere_.pop_front();
    const bool is_claimed = journal_.locks().is_claimed(journal_.tasks().key(task));
    is_claimed ? elsewhere_.push_back(task) : put_back(task);
    claimed += is_claimed ? 1 : 0;
  }
  return length(elsewhere_);
}

}  // namespace gpuseat::batch
