#include "search/climb.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpuseat::search {
namespace {

/// Holding tasks must pay, so of two numbers that do as well the larger stays.
constexpr double kLeastGainOfFewer = 0.015;
/// For a loss of this much with the next number down, the curve is taken to be rising still.
constexpr double kClearLoss = 0.03;
/// A rougher comparison can still tell which of two numbers is better.
constexpr double kMostErrorToShow = 0.05;
constexpr int kMostRepeats = 3;
constexpr double kFirstRestSeconds = 4;
constexpr double kLongestRestSeconds = 60;

/// Each weighs as much as it is certain, so that a comparison made while the tasks changed pace spoils none.
Gain combined(Gain one, Gain other) {
  const double error = std::hypot(one.error, other.error);
  return {std::lerp(one.value, other.value, std::pow(one.error / error, 2)), one.error * other.error / error};
}

}  // namespace

int Climb::step(bool up) const {
  const Side& side = up ? more_ : fewer_;
  const double factor = side.takes_long_step ? steps_.longer : steps_.shorter;
  const auto count = static_cast<int>(std::lround(up ? best_ * factor : best_ / factor));
  return up ? std::max(count, best_ + 1) : std::max(std::min(count, best_ - 1), 1);
}

std::optional<int> Climb::past_plateau(int fewest) const {
  if (plateau_ <= fewest) return std::nullopt;
  return std::clamp(static_cast<int>(std::lround(plateau_ / steps_.longer)), fewest, plateau_ - 1);
}

std::optional<int> Climb::next(int fewest, int most, double now) const {
  if (const auto count = past_plateau(fewest)) return count;
  const bool may_rise = most > best_ && now >= more_.due;
  const bool may_fall = fewest < best_ && now >= fewer_.due;
  if (may_rise && (!may_fall || more_.due < fewer_.due)) return std::min(step(true), most);
  return may_fall ? std::optional(std::max(step(false), fewest)) : std::nullopt;
}

void Climb::record(int count, Gain gain, double now) {
  const bool up = count > best_;
  Side& side = up ? more_ : fewer_;
  if (std::exchange(side.count, count) != count) side.repeats = 0;
  if (side.repeats++ > 0) gain = combined(side.gain, gain);
  side.gain = gain;
  const double lead = gain.value - (up ? 0 : kLeastGainOfFewer);
  if (std::abs(lead) < 2 * gain.error && side.repeats < kMostRepeats) return;
  curve_[count] = gain;
  const bool is_level = lead <= 0 && gain.value > -kClearLoss / 2;
  if (!up) plateau_ = is_level && (plateau_ > 0 || side.takes_long_step) ? count : 0;
  if (lead > 0) return move(up, now);
  const bool was_long = side.takes_long_step;
  // Where each task that is held takes most of its part away, such trials are costly and a nearer one is no
  // use.
  const bool is_steep = !up && gain.value < std::log(1.0 * count / best_) * 2 / 3;
  side = {!was_long, std::max(side.losses + 1, is_steep ? 3 : 1)};
  // A peak may lie within a long step.
  const bool has_nearer = was_long && side.losses == 1 && step(up) != count && (step(up) < count) == up;
  side.due =
      has_nearer ? now : now + std::min(std::ldexp(kFirstRestSeconds, side.losses - 1), kLongestRestSeconds);
  if (!has_nearer) side.losses = std::max(side.losses, 2);
}

void Climb::move(bool up, double now) {
  Side& ahead = up ? more_ : fewer_;
  best_ = ahead.count;
  for (auto& [count, point] : curve_)
    point = {point.value - ahead.gain.value, std::hypot(point.error, ahead.gain.error)};
  curve_[best_] = {};
  ahead = {ahead.takes_long_step, 0, -1};
  (up ? fewer_ : more_) = {false, 1, now};
}

std::optional<int> Climb::more_may_pay(double now) const {
  const bool rises =
      best_ == 1 || std::any_of(curve_.begin(), curve_.find(best_), [&](const auto& point) {
        return point.first >= static_cast<int>(best_ / steps_.longer) && point.second.value < -kClearLoss;
      });
  const bool has_lost = more_.losses > 1 && now < more_.due;
  if (!rises || has_lost) return std::nullopt;
  return curve_.upper_bound(best_) == curve_.end()
             ? std::max(static_cast<int>(best_ * steps_.longer), best_ + 1)
             : step(true);
}

bool Climb::is_settled(int fewest, int most) const {
  return !past_plateau(fewest) && (fewest >= best_ || fewer_.losses > 1) &&
         (most <= best_ || more_.losses > 1);
}

std::map<int, double> Climb::curve() const {
  std::map<int, double> curve;
  for (const auto& [count, gain] : curve_) {
    // One that seems clearly better was measured under another load.
    if (gain.value < kClearLoss && gain.error < kMostErrorToShow) curve[count] = std::exp(gain.value);
  }
  return curve;
}

}  // namespace gpuseat::search
