#include "search/trials.h"

namespace gpuseat::search {
namespace {

constexpr double kWindowSeconds = 0.3;
/// For the work that tasks have queued before they were held.
constexpr double kSettlingSeconds = 0.07;
constexpr int kMostStretch = 8;

}  // namespace

const Ints& Trials::step(const TaskReadings& readings, Climb& climb, double now) {
  const std::vector<Turns::Step> steps = turns_.see(readings, now);
  const double before = std::exchange(last_step_, now);
  completed_.reset();
  if (before >= counts_from_) window_.add(steps, now - before);
  const double stretch = std::min(1 + climb.undecided() + failures_, kMostStretch);
  if (awake_ == 0 || turns_.working() < climb.best()) {
    before_.reset();
    trial_.reset();
    open_window(climb.best(), now);
  } else if (window_.seconds() >= std::max(kWindowSeconds * stretch, turns_.round_seconds(awake_))) {
    close_window(climb, now);
  }
  return turns_.deal(awake_, now);
}

const Ints& Trials::keep(const TaskReadings& readings, int awake, double now) {
  turns_.see(readings, now);
  return turns_.deal(awake, now);
}

/// Each trial stands between two windows of the best number, which takes out a steady drift.
void Trials::close_window(Climb& climb, double now) {
  const int best = climb.best();
  completed_.emplace(awake_, window_);
  if (awake_ != best) {
    trial_ = completed_;
    return open_window(best, now);
  }
  if (const auto trial = std::exchange(trial_, std::nullopt); trial && before_) {
    const auto gain = compare(*before_, trial->second, window_);
    failures_ = gain ? 0 : failures_ + 1;
    comparisons_ += gain ? 1 : 0;
    if (gain) climb.record(trial->first, *gain, now);
  }
  const bool tells = climb.best() == best && 2 * std::ssize(window_.speeds()) >= best;
  if (climb.best() == best && !tells) ++failures_;
  before_ = tells ? std::optional(window_) : std::nullopt;
  const auto next = tells ? climb.next(turns_.fewest_awake(), turns_.working(), now) : std::nullopt;
  open_window(next.value_or(climb.best()), now);
}

void Trials::open_window(int awake, double now) {
  counts_from_ = now + (std::exchange(awake_, awake) == awake ? 0 : kSettlingSeconds);
  window_ = {};
}

}  // namespace gpuseat::search
