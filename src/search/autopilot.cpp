#include "search/autopilot.h"

namespace gpuseat::search {
namespace {

/// A trial by finished tasks takes a wave or two of them, which must be a small part of those that are left.
constexpr int kWavesForTrial = 6;

}  // namespace

Autopilot Autopilot::fixed_at(int count) {
  Autopilot pilot(count, true);
  pilot.is_fixed_ = true;
  return pilot;
}

const Ints& Autopilot::step(const TaskReadings& readings, const Supply& supply, double now) {
  pacer_.see(readings, now);
  if (is_fixed_) return trials_.keep(readings, best(), now);
  // Memory or the end of the batch may keep the card from ever having as many.
  const int at_hand = std::min(supply.most, supply.running + supply.waiting);
  if (at_hand < climb_.best() && at_hand > 0 && supply.running <= at_hand) {
    if (climb_.best() != cut_to_) uncut_ = climb_.best();
    climb_from(cut_to_ = at_hand);
    is_tail_ = supply.waiting == 0 && finding_.has_value();
  } else if (cut_to_ > 0 && at_hand > cut_to_) {
    // More have come, and it goes back up unless fewer have done better meanwhile.
    const bool goes_back = climb_.best() == cut_to_ && cut_to_ < uncut_;
    if (goes_back) climb_from(std::min(at_hand, uncut_));
    cut_to_ = goes_back && at_hand < uncut_ ? at_hand : 0;
    is_tail_ = is_tail_ && cut_to_ > 0;
  }
  const Ints& held = trials_.step(readings, climb_, now);
  if (trials_.completed() && goes_by_launches()) note_finding(now);
  return held;
}

void Autopilot::climb_from(int count) {
  climb_ = Climb(count);
  trials_.restart();
  finished_.restart(count);
  tried_.reset();
  best_rate_.reset();
}

void Autopilot::task_ended(long mark, double seconds, std::optional<double> before_work, const Supply& supply,
                           double now) {
  if (before_work) pacer_.task_ended(seconds, *before_work);
  if (goes_by_launches() || is_fixed_) return;
  // Too many cannot be held after all.
  if (!before_work && std::exchange(takes_turns_, false)) {
    uncut_ = std::min(uncut_, kUsualPerCard);
    if (climb_.best() > kUsualPerCard) climb_from(kUsualPerCard);
  }
  // With none waiting, the last tasks have the card to themselves.
  if (const auto rate = finished_.task_ended(mark, now); rate && supply.waiting > 0)
    take_rate(*rate, supply, now);
}

void Autopilot::take_rate(Gain rate, const Supply& supply, double now) {
  const int best = climb_.best();
  const auto tried = std::exchange(tried_, std::nullopt);
  if (tried && best_rate_) {
    climb_.record(*tried, {rate.value - best_rate_->value, std::hypot(rate.error, best_rate_->error)}, now);
    note_finding(now);
    trials_.restart();
  }
  if (!tried || climb_.best() != best) best_rate_ = rate;
  // One that is undecided is compared with a new rate of the best.
  if (climb_.undecided() == 0 || !tried)
    tried_ = climb_.next(1, std::min(supply.most, supply.waiting / kWavesForTrial), now);
  if (supply.waiting < kWavesForTrial * climb_.best()) tried_.reset();
  if (tried || tried_) finished_.restart(tried_.value_or(climb_.best()));
}

int Autopilot::to_start(const Supply& supply, double now) const {
  int count = tried_.value_or(climb_.best());
  if (goes_by_launches()) count = climb_.best();
  // More than were asked for start only once a whole task has shown what it takes.
  if (is_fixed_ ? pacer_.has_seen_an_end() : goes_by_launches() || (takes_turns_ && !best_rate_))
    count = pacer_.to_start(count, supply.running + supply.waiting,
                            goes_by_launches() ? climb_.more_may_pay(now).value_or(0) : 0);
  return std::clamp(count, 1, std::max(supply.most, 1));
}

void Autopilot::note_finding(double now) {
  const std::map<int, double> curve = climb_.curve();
  if (climb_.has_compared() && !is_tail_)
    finding_ = {climb_.best(), curve, goes_by_launches(),
                curve.rbegin()->first == climb_.best() && climb_.more_may_pay(now)};
}

}  // namespace gpuseat::search
