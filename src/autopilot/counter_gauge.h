#pragma once

#include <deque>

#include "autopilot/score.h"
#include "base/statistics.h"
#include "gpu/telemetry.h"

namespace gpuseat::autopilot {

inline constexpr std::array<std::string_view, 5> kCounterNames{"FP32", "FP64", "FP16", "tensor", "memory"};

/// How busy a card's units were since its last reading, in percent and in the order of kCounterNames.
using Activity = std::array<double, kCounterNames.size()>;

/// Nothing on a card without GPM.
std::optional<Activity> activity_of(const gpu::Reading& reading);

/// Reads throughput off the card's counters. The same work always takes the same arithmetic, so the activity
/// of a unit that the program uses is proportional to what it gets done.
class CounterGauge {
 public:
  /// A score takes at least this many readings. The first one waits until a counter moves and has stopped
  /// rising, and all are from that counter.
  explicit CounterGauge(int least_readings) : least_readings_(least_readings) {}

  void set_least_readings(int count) { least_readings_ = count; }
  void set_usual_spread(double spread) { usual_spread_ = spread; }
  /// After a change on the card.
  void restart();
  /// In place of a reading that cannot be used.
  void skip() { last_time_.reset(); }
  std::optional<Score> add(const Activity& activity, double now);

  /// Empty before the first score.
  [[nodiscard]] std::string_view counter() const { return counter_ ? kCounterNames.at(*counter_) : ""; }
  /// When the readings of the last score began.
  [[nodiscard]] double steady_since() const { return steady_since_; }
  /// How far those readings scattered, as a part of their mean.
  [[nodiscard]] double last_spread() const { return last_spread_; }

 private:
  struct Interval {
    Activity activity;
    double began;
  };

  [[nodiscard]] Sample sample(std::size_t counter, std::size_t from, std::size_t to) const;
  [[nodiscard]] std::optional<std::size_t> moving_counter() const;

  int least_readings_;
  std::deque<Interval> window_;
  std::optional<double> last_time_;
  std::optional<std::size_t> counter_;
  double usual_spread_ = 0;  ///< of one reading, as a part of it
  double last_spread_ = 0;
  double steady_since_ = 0;
};

}  // namespace gpuseat::autopilot
