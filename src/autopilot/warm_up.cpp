#include "autopilot/warm_up.h"

#include <algorithm>
#include <utility>

namespace gpuseat::autopilot {
namespace {

/// The driver lists a process as it begins its context, which takes seconds when many begin together. On an
/// H100 it holds up to 32 MiB all that time, and then, within 0.2 s, 518.
constexpr int kLeastContextMib = 48;
constexpr double kLeastQuietSeconds = 0.5;
/// For a task whose memory keeps rising, or whose first context came and went between two readings.
constexpr double kPatienceSeconds = 2;

}  // namespace

void SetUp::take_in(const SetUp& other) {
  *this = {std::min(age, other.age), std::min(quiet, other.quiet), std::max(longest_wait, other.longest_wait),
           std::max(contexts, other.contexts)};
}

void SetUpWatch::saw(int mib, double clock) {
  if (mib < kLeastContextMib) {
    peak_mib_ = 0;
  } else if (!has_context()) {
    ++contexts_;
    peak_mib_ = mib;
    context_at_ = rose_at_ = clock;
    longest_wait_ = 0;
  } else if (mib > peak_mib_) {
    peak_mib_ = mib;
    longest_wait_ = std::max(longest_wait_, clock - std::exchange(rose_at_, clock));
  }
}

SetUp SetUpWatch::at(double clock) const {
  return {clock - context_at_, clock - rose_at_, longest_wait_, contexts_};
}

WarmUp WarmUp::of(const SetUp& tasks, double steady_seconds) {
  const double seconds = std::max(tasks.age - steady_seconds, 0.0);
  return {seconds, std::min(std::max(tasks.longest_wait, tasks.quiet - steady_seconds), seconds),
          tasks.contexts};
}

WarmUp WarmUp::among_others(double crowding) const {
  const double slowdown = 1.25 * std::max(crowding, 1.0);
  return {slowdown * seconds, std::max(slowdown * longest_wait, kLeastQuietSeconds), contexts};
}

/// The first tasks often fill a cache of compiled kernels, so their seconds are only the upper limit.
bool WarmUp::is_over(const SetUp& task) const {
  return (task.quiet >= longest_wait && task.contexts >= contexts) || task.age >= seconds + kPatienceSeconds;
}

}  // namespace gpuseat::autopilot
