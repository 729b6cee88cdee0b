#include "report/pace.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace gpuseat::report {
namespace {

struct Span {
  double start;
  double end;
};

/// Tasks of about 100 s, each of which takes the first slot that comes free.
std::vector<Span> run_in_slots(int tasks, int slots, double spread) {
  std::mt19937 random(tasks);
  std::vector<double> free_at(slots, 0.0);
  std::vector<Span> spans;
  for (int task = 0; task < tasks; ++task) {
    double& slot = *std::ranges::min_element(free_at);
    spans.push_back({slot, slot + 100 * (1 + spread * std::uniform_real_distribution(-1.0, 1.0)(random))});
    slot = spans.back().end;
  }
  return spans;
}

Pace pace_at(const std::vector<Span>& spans, double now) {
  Pace pace{now};
  for (const auto& [start, end] : spans) {
    if (end <= now) {
      ++pace.ended;
      pace.task_seconds += end - start;
    } else if (start <= now) {
      pace.ages.push_back(now - start);
    } else {
      ++pace.waiting;
    }
  }
  return pace;
}

TEST(Pace, IsRightAtEveryMomentOfAWave) {
  for (const auto& [tasks, slots] : {std::pair(32, 16), {17, 16}, {64, 8}, {5, 1}}) {
    const std::vector<Span> spans = run_in_slots(tasks, slots, 0.02);
    const double end = std::ranges::max(spans, {}, &Span::end).end;
    for (int now = 103; now < end; ++now)
      ASSERT_NEAR(seconds_left(pace_at(spans, now)).value_or(-100), end - now, 15) << tasks << " at " << now;
  }
}

// How long the last tasks will take cannot be known.
TEST(Pace, IsWithinATaskAndATenthForTasksOfUnlikeLengths) {
  const std::vector<Span> spans = run_in_slots(200, 16, 0.5);
  const double end = std::ranges::max(spans, {}, &Span::end).end;
  for (int now = 200; now < end; ++now)
    ASSERT_NEAR(seconds_left(pace_at(spans, now)).value_or(-1000), end - now, 100 + (end - now) / 10) << now;
}

TEST(Pace, DoesNotTakeLongTasksForNearlyDoneAfterOneFailedAtOnce) {
  EXPECT_NEAR(seconds_left({3600, 1, 0.1, {3600, 3600, 3600}}).value_or(0), 3600, 1);
}

TEST(Pace, IsUnknownBeforeTheFirstEndAndAfterTheLast) {
  EXPECT_FALSE(seconds_left({10, 0, 0, {10}, 5}));
  EXPECT_FALSE(seconds_left({10, 6, 30}));
  EXPECT_EQ(seconds_left({0, 1, 0, {0}}), 0);
}

}  // namespace
}  // namespace gpuseat::report
