#include "autopilot/task_gauge.h"

#include "base/lists.h"

namespace gpuseat::autopilot {
namespace {

constexpr int kLeastTasks = 4;
constexpr double kLeastSeconds = 1;
constexpr double kWantedTaskError = 0.03;
/// A straggler must not hold a trial up for ever, so after this many waves it counts with its time so far.
constexpr int kMostWaves = 4;

}  // namespace

void TaskGauge::restart(int at_once, bool differs) {
  at_once_ = at_once;
  differs_ = differs;
  first_mark_ = next_mark();
  timed_.clear();
  counted_ = 0;
  seconds_ = {};
}

long TaskGauge::task_started(double now) {
  timed_.push_back({now});
  return next_mark() - 1;
}

std::optional<Score> TaskGauge::task_ended(long mark, double now) {
  if (mark < first_mark_) return std::nullopt;
  Timed& ended = timed_.at(mark - first_mark_);
  ended.seconds = std::max(now - ended.started, 1e-6);
  for (; !timed_.empty() &&
         (timed_.front().seconds || length(timed_) > kMostWaves * std::max(at_once_, kLeastTasks));
       timed_.pop_front(), ++first_mark_) {
    const Timed& task = timed_.front();
    const double seconds = task.seconds.value_or(now - task.started);
    // The first wave meets cold caches, or tasks of the former kind.
    if (++counted_ <= at_once_ && (differs_ || seconds < kShortTaskSeconds)) continue;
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
  mean_seconds_ = std::exchange(seconds_, {}).mean();
  return Score{at_once_ / mean_seconds_, 2 * error};
}

}  // namespace gpuseat::autopilot
