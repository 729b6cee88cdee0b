#include "search/task_gauge.h"

#include "base/lists.h"

namespace gpuseat::search {
namespace {

constexpr int kLeastTasks = 4;
constexpr double kLeastSeconds = 1;
constexpr double kShortSeconds = 3;
constexpr double kWantedTaskError = 0.03;
/// A straggler must not hold a trial up for ever, so after this many waves it counts with its time so far.
constexpr int kMostWaves = 4;

}  // namespace

void TaskGauge::restart(int at_once) {
  at_once_ = at_once;
  first_mark_ = next_mark();
  timed_.clear();
  counted_ = 0;
  seconds_ = {};
}

long TaskGauge::task_started(double now) {
  timed_.push_back({now});
  return next_mark() - 1;
}

std::optional<Gain> TaskGauge::task_ended(long mark, double now) {
  if (mark < first_mark_) return std::nullopt;
  Timed& ended = timed_.at(mark - first_mark_);
  ended.seconds = std::max(now - ended.started, 1e-6);
  for (; !timed_.empty() &&
         (timed_.front().seconds || length(timed_) > kMostWaves * std::max(at_once_, kLeastTasks));
       timed_.pop_front(), ++first_mark_) {
    const Timed& task = timed_.front();
    const double seconds = task.seconds.value_or(now - task.started);
    // The first wave meets cold caches, which weigh on short tasks.
    if (++counted_ <= at_once_ && seconds < kShortSeconds) continue;
    if (seconds_.count() == 0) began_ = task.started;
    seconds_.add(seconds);
  }
  const int count = seconds_.count();
  if (count < std::max(kLeastTasks, at_once_ / 2) || now - began_ < kLeastSeconds) return std::nullopt;
  const double spread = seconds_.deviation() / seconds_.mean();
  // A few tasks may agree by chance.
  const double error = std::max(spread, last_spread_) / std::sqrt(count);
  if (error > kWantedTaskError && count < 2 * at_once_ + kLeastTasks) return std::nullopt;
  last_spread_ = spread;
  return Gain{std::log(at_once_ / std::exchange(seconds_, {}).mean()), error};
}

}  // namespace gpuseat::search
