#include "autopilot/counter_gauge.h"

#include "base/lists.h"

namespace gpuseat::autopilot {
namespace {

constexpr double kLeastPercent = 0.05;
constexpr int kLeastFirstReadings = 4;
constexpr int kEnoughReadings = 12;
constexpr double kWantedError = 0.015;
constexpr double kLeastRise = 0.03;

}  // namespace

std::optional<Activity> activity_of(const gpu::Reading& reading) {
  const gpu::Values& values = reading.values;
  if (!values[gpu::kSm]) return std::nullopt;
  return Activity{values[gpu::kFp32].value_or(0), values[gpu::kFp64].value_or(0),
                  reading.fp16_percent.value_or(0), values[gpu::kTensor].value_or(0),
                  values[gpu::kBandwidth].value_or(0)};
}

void CounterGauge::restart() {
  window_.clear();
  last_time_.reset();
}

Sample CounterGauge::sample(std::size_t counter, std::size_t from, std::size_t to) const {
  Sample values;
  for (std::size_t at = from; at < to; ++at) values.add(window_[at].activity.at(counter));
  return values;
}

/// Memory comes last: its traffic also rises when more processes no longer fit in the cache.
std::optional<std::size_t> CounterGauge::moving_counter() const {
  Activity means{};
  for (std::size_t counter = 0; counter < means.size(); ++counter)
    means.at(counter) = sample(counter, 0, window_.size()).mean();
  const auto* busiest = std::max_element(means.begin(), means.end() - 1);
  if (*busiest >= kLeastPercent) return busiest - means.begin();
  return means.back() >= 1 ? std::optional(means.size() - 1) : std::nullopt;
}

std::optional<Score> CounterGauge::add(const Activity& activity, double now) {
  // The reading after a restart covers some of the time before it.
  const auto began = std::exchange(last_time_, now);
  if (began) window_.push_back({activity, *began});
  const std::size_t size = window_.size();
  if (length(window_) < std::max(least_readings_, counter_ ? 2 : kLeastFirstReadings)) return std::nullopt;

  const auto counter = counter_ ? counter_ : moving_counter();
  const Sample all = sample(counter.value_or(0), 0, size);
  const Sample early = sample(counter.value_or(0), 0, size / 2);
  const Sample late = sample(counter.value_or(0), size / 2, size);
  // Programs that are still warming up.
  if (!counter ||
      late.mean() > early.mean() * (1 + kLeastRise + 2 * std::max(usual_spread_, late.relative_error()))) {
    window_.pop_front();
    return std::nullopt;
  }
  // A few readings may agree by chance.
  const double own_spread = all.mean() > 0 ? all.deviation() / all.mean() : 0;
  const double spread = std::max(own_spread, usual_spread_);
  const double error = spread / std::sqrt(size);
  if (error > kWantedError && length(window_) < kEnoughReadings) return std::nullopt;
  if (!std::exchange(counter_, counter)) usual_spread_ = spread;
  last_spread_ = own_spread;
  steady_since_ = window_.front().began;
  window_.clear();
  return Score{all.mean(), error};
}

}  // namespace gpuseat::autopilot
