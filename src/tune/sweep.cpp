#include "tune/sweep.h"

namespace gpuseat::tune {
namespace {

/// A run that ends sooner is timed whole, with its start.
constexpr double kLongRunSeconds = 10;
constexpr double kLongestStepSeconds = 30;
/// Even copies that take turns get more done than this part of what one does alone.
constexpr double kLeastOfSolo = 0.02;

}  // namespace

bool SoloWatch::has_seen_enough(const Glance& glance) {
  if (!glance.activity || glance.census.working != 1) {
    gauge_.restart();
    return false;
  }
  const auto score = gauge_.add(*glance.activity, glance.now);
  if (!score) return false;
  // The gauge would go by its first score, and one dip in that would lengthen all later ones.
  spreads_.push_back(gauge_.last_spread());
  gauge_.set_usual_spread(median(spreads_));
  Phase& phase = phase_of(*score, glance);
  phase.last = *score;
  if (++phase.scores == 1) return false;
  // Its next phase may use another unit.
  if (score->value == 0) *this = {};
  return score->value > 0 && glance.now >= kLongRunSeconds && glance.census.pausable == 1;
}

SoloWatch::Phase& SoloWatch::phase_of(const autopilot::Score& score, const Glance& glance) {
  const auto fits = [&](const Phase& phase) { return !score.departs_from(phase.last, 0.1); };
  // A short dip, as for a checkpoint, is no warm-up that all later copies would have to be given.
  if (const std::size_t size = phases_.size();
      size > 1 && phases_.back().scores == 1 && phases_[size - 2].scores > 1 && fits(phases_[size - 2]))
    phases_.pop_back();
  if (phases_.empty() || !fits(phases_.back()))
    phases_.push_back({autopilot::WarmUp::of(glance.census.set_up, glance.now - gauge_.steady_since())});
  return phases_.back();
}

Sweep::Sweep(const SoloWatch& solo, int copies, int cores, bool sweeps)
    : copies_(copies),
      solo_(solo.score()),
      warm_up_(solo.warm_up().among_others(divide_up(copies, cores))),
      gauge_(solo.gauge()),
      climb_(sweeps ? std::min(copies, 2) : copies, {}),
      sweeps_(sweeps) {
  gauge_.restart();
  gauge_.set_least_readings(3);
  // A collapse can hide a peak from a climb, so every doubling is measured.
  for (int count = 2; sweeps && count < copies; count *= 2) ladder_.insert(ladder_.begin(), count);
}

std::optional<int> Sweep::next() const {
  if (!ladder_.empty()) return ladder_.back();
  return sweeps_ ? climb_.next(copies_) : std::nullopt;
}

std::optional<int> Sweep::see(const Glance& glance) {
  if (of_all_ && glance.now - step_began_ > kLongestStepSeconds + warm_up_.seconds) return std::nullopt;
  if (!glance.activity || glance.census.working != count_ || !warm_up_.is_over(glance.census.set_up)) {
    gauge_.restart();
    return count_;
  }
  const auto score = gauge_.add(*glance.activity, glance.now);
  // Copies may wait for one that has yet to begin.
  if (!score || (score->value < kLeastOfSolo * solo_ && glance.now - step_began_ < kLongestStepSeconds))
    return count_;
  scores_.emplace_back(count_, score->value);
  const bool was_ladder = !of_all_ || !ladder_.empty();
  if (!of_all_) {
    of_all_ = score;
  } else {
    climb_.record(count_, *score);
    if (!ladder_.empty()) ladder_.pop_back();
  }
  // Entered last, since of two that do equally well the earlier stays the best.
  if (was_ladder && ladder_.empty()) climb_.record(copies_, of_all_.value_or(*score));
  gauge_.restart();
  step_began_ = glance.now;
  const auto count = next();
  count_ = count.value_or(count_);
  return count;
}

std::pair<int, autopilot::Score> Sweep::best() const {
  const auto found = climb_.scores().find(climb_.best());
  if (found == climb_.scores().end()) return {copies_, of_all_.value_or(autopilot::Score())};
  return *found;
}

}  // namespace gpuseat::tune
