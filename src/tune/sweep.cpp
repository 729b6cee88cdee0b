#include "tune/sweep.h"

namespace gpuseat::tune {
namespace {

constexpr double kSteadySeconds = 0.6;
constexpr double kSteadyChange = 0.05;
constexpr double kLongestSweepSeconds = 6;
constexpr double kAsGood = 0.985;

}  // namespace

std::optional<double> SteadyWatch::see(const search::TaskReadings& readings, double now) {
  const double seconds = now - std::exchange(last_step_, now);
  const std::vector<search::Turns::Step> steps = turns_.see(readings, now);
  window_.add(steps, seconds);
  if (length(steps) < copies_) {
    window_ = {};
    last_rate_.reset();
  }
  if (window_.seconds() < kSteadySeconds || std::ssize(window_.speeds()) < copies_) return std::nullopt;
  const double rate = std::exchange(window_, {}).launches_per_second();
  const auto before = std::exchange(last_rate_, rate);
  return before && std::abs(rate / *before - 1) < kSteadyChange ? std::optional((rate + *before) / 2)
                                                                : std::nullopt;
}

std::optional<Ints> Sweep::see(const search::TaskReadings& readings, double now) {
  if (!began_) {
    const auto rate = steady_.see(readings, now);
    if (!rate) return Ints();
    scores_[copies_].add(*rate);
    if (!sweeps_) return std::nullopt;
    began_ = now;
    climb_ = search::Climb(std::max(copies_ / 2, 1));
  }
  const Ints held = trials_.step(readings, climb_, now);
  const int fewest = std::max(trials_.turns().fewest_awake(), 2);
  const bool is_over = now - *began_ > kLongestSweepSeconds;
  if (!trials_.completed()) return is_over ? std::nullopt : std::optional(held);
  const auto& [count, window] = *trials_.completed();
  scores_[std::max(count, trials_.turns().fewest_awake())].add(window.launches_per_second());
  // A collapse can hide a peak from a climb, so every halving is measured first.
  if (is_on_ladder_) {
    is_on_ladder_ = count / 2 >= fewest;
    climb_ = search::Climb(is_on_ladder_ ? count / 2 : best());
    trials_.restart();
  }
  return is_over || (!is_on_ladder_ && climb_.is_settled(fewest, copies_)) ? std::nullopt
                                                                           : std::optional(held);
}

int Sweep::best() const {
  const auto mean = [](const auto& score) { return score.second.mean(); };
  const double most = mean(*std::ranges::max_element(scores_, {}, mean));
  return std::ranges::find_if(scores_, [&](const auto& score) { return mean(score) >= kAsGood * most; })
      ->first;
}

}  // namespace gpuseat::tune
