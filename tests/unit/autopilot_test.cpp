// The search for the number of tasks on a card, replayed on an imagined one with measured curves and noise.
#include <gmock/gmock.h>

#include <random>

#include "search/line.h"
#include "search/relief.h"
#include "support/imagined_card.h"
#include "tune/long_run.h"

namespace gpuseat::test {
namespace {

using search::Climb;
using search::kStepSeconds;
using search::TaskReading;
using search::TaskReadings;
using testing::ElementsAre;
using testing::IsEmpty;

const Curve& curve_of(const std::string& name) {
  return std::ranges::find(recorded_curves(), name, &std::pair<std::string, Curve>::first)->second;
}

/// Like the small n-body: a share lets more clients in before they get in each other's way.
double with_shares(int count, int share) {
  const double each = share == 13 ? 0.55 : share == 25 ? 0.8 : 1;
  return count * share > 1000 ? 2.5 : std::min(count * each, share == 13 ? 11 : share == 25 ? 9.3 : 7);
}

/// Makes a comparison each second, whose logarithm is off by `error`.
void climb_on(Climb& climb, const Curve& curve, int from, int until, const std::function<double()>& error) {
  for (int now = from; now < until; ++now) {
    if (const auto count = climb.next(1, 32, now))
      climb.record(*count, {std::log(curve(*count, 100) / curve(climb.best(), 100)) + error(), 0.01}, now);
  }
}

TEST(Climb, FindsAboutTheBestFromAnyStartInSpiteOfNoise) {
  std::mt19937 random(5);  // NOLINT(cert-msc*): seeded so that it repeats
  std::normal_distribution<> noise(0, 0.01);
  for (const auto& [name, curve] : recorded_curves()) {
    for (const int first : {1, 8, 16, 32}) {
      Climb climb(first);
      climb_on(climb, curve, 0, 40, [&] { return noise(random); });
      EXPECT_GT(curve(climb.best(), 100), 0.94 * peak_of(curve))
          << name << " from " << first << " to " << climb.best();
    }
  }
}

TEST(Climb, HoldsNoTaskForNothingAndRestsOnceItKnows) {
  Climb climb(32);
  int comparisons = 0;
  climb_on(climb, measured({{1, 1}}), 0, 600, [&] { return ++comparisons * 0.0; });
  EXPECT_EQ(climb.best(), 32);
  EXPECT_TRUE(climb.is_settled(1, 32));
  EXPECT_LT(comparisons, 600 / 4);
}

TEST(Climb, LooksBelowAPlateauBeforeItGoesUp) {
  Climb climb(16);
  Ints tried;
  while (climb.best() >= 16 && tried.size() < 9) {
    tried.push_back(climb.next(1, 24, 0).value_or(0));
    climb.record(tried.back(), {tried.back() <= 5 ? 0.2 : 0.001, 0}, 0);
  }
  EXPECT_EQ(tried, Ints({11, 7, 5}));
}

TEST(Climb, LeavesTasksAloneThatEachAddTheirFullPart) {
  Climb climb(16);
  climb.record(11, {std::log(11.0 / 16), 0.01}, 0);
  EXPECT_EQ(climb.next(1, 16, 10), std::nullopt);
}

TEST(Climb, ANoisyReadingIsRepeated) {
  Climb climb(8);
  ASSERT_EQ(climb.next(8, 32, 0), 12);
  climb.record(12, {-0.05, 0.1}, 0);
  EXPECT_EQ(climb.undecided(), 1);
  ASSERT_EQ(climb.next(8, 32, 1), 12);
  climb.record(12, {0.4, 0.01}, 1);
  EXPECT_EQ(climb.best(), 12);
}

TEST(Climb, ARoughComparisonDoesNotSpoilAPreciseOne) {
  Climb climb(16);
  climb.record(11, {0.5, 0.6}, 0);
  climb.record(11, {std::log(0.7), 0.01}, 1);
  EXPECT_EQ(climb.undecided(), 0);
  EXPECT_EQ(climb.best(), 16);
  EXPECT_NEAR(climb.curve().at(11), 0.7, 0.005);
}

TEST(Climb, ARoughComparisonCanDecideButIsNotShown) {
  Climb climb(16);
  climb.record(11, {-0.6, 0.2}, 0);
  EXPECT_TRUE(climb.has_compared());
  EXPECT_THAT(climb.curve(), ElementsAre(std::pair(16, 1.0)));
  climb.record(24, {0.2, 0.01}, 1);
  EXPECT_THAT(climb.curve(),
              ElementsAre(testing::Pair(16, testing::DoubleNear(0.82, 0.005)), std::pair(24, 1.0)));
}

TEST(Climb, AFalseReadingDoesNotEndTheSearch) {
  for (const char* name : {"training", "Jacobi"}) {
    for (int false_one = 0; false_one < 5; ++false_one) {
      for (const double error : {-1.0, 1.0}) {
        Climb climb(8);
        int reading = 0;
        climb_on(climb, curve_of(name), 0, 40, [&] { return reading++ == false_one ? error : 0; });
        EXPECT_GT(curve_of(name)(climb.best(), 100), 0.97 * peak_of(curve_of(name)))
            << name << ", reading " << false_one << " off by " << error;
      }
    }
  }
}

TEST(Climb, FollowsALoadThatChanges) {
  Climb climb(8);
  climb_on(climb, curve_of("Jacobi"), 0, 300, [] { return 0.0; });
  EXPECT_THAT(climb.best(), testing::AnyOf(3, 4));
  climb_on(climb, curve_of("training"), 300, 400, [] { return 0.0; });
  EXPECT_GE(climb.best(), 14);
}

/// Tasks that share a card's launches equally while they are not held.
struct Launching {
  TaskReadings readings;
  double now = 0;

  explicit Launching(int tasks) {
    for (int task = 0; task < tasks; ++task) readings.push_back({task});
  }
  void step(const Ints& held, double launches_each = 10) {
    now += kStepSeconds;
    std::vector<bool> is_held(readings.size());
    for (const int task : held) is_held.at(task) = true;
    for (TaskReading& reading : readings) {
      reading.held_seconds += is_held.at(reading.task) ? kStepSeconds : 0;
      reading.launches += is_held.at(reading.task) ? 0 : std::lround(launches_each);
    }
  }
};

TEST(CardTurns, AllGetEqualMeasureAndNobodyWaitsHalfASecond) {
  for (const auto& [tasks, awake] :
       {std::pair(2, 1), {3, 2}, {8, 3}, {8, 6}, {16, 1}, {16, 4}, {16, 11}, {16, 15}, {32, 3}, {48, 1}}) {
    Launching card(tasks);
    search::Turns turns;
    std::vector<double> last_awake(tasks);
    double longest_wait = 0;
    for (Ints held; card.now < 6.4;) {
      card.step(held);
      turns.see(card.readings, card.now);
      for (const int task : held) longest_wait = std::max(longest_wait, card.now - last_awake[task]);
      for (const int task : without(first_numbers(tasks), held)) last_awake[task] = card.now;
      held = turns.deal(awake, card.now);
      if (card.now < 0.1) continue;
      ASSERT_EQ(tasks - length(held), std::max(awake, turns.fewest_awake()));
    }
    SCOPED_TRACE(sformat("{} of {}", awake, tasks));
    EXPECT_LT(longest_wait, 0.5);
    const auto [least, most] = std::ranges::minmax(card.readings, {}, &TaskReading::held_seconds);
    EXPECT_LT(most.held_seconds - least.held_seconds, 0.15);
  }
}

TEST(CardTurns, OnlyTasksThatLaunchAreHeldOrCounted) {
  Launching card(5);
  card.readings[3].is_stopping = true;
  card.readings[4].lack = {{1024, 0}};
  search::Turns turns;
  std::set<int> ever_held;
  for (Ints held; card.now < 2;) {
    card.step(held);
    card.readings[0].launches = 0;
    turns.see(card.readings, card.now);
    held = turns.deal(1, card.now);
    ever_held.insert(held.begin(), held.end());
  }
  EXPECT_EQ(turns.working(), 2);
  EXPECT_THAT(ever_held, ElementsAre(1, 2));
  card.readings.erase(card.readings.begin() + 1);
  turns.see(card.readings, card.now + kStepSeconds);
  EXPECT_THAT(turns.deal(1, card.now + kStepSeconds), IsEmpty()) << "the other has ended";
}

TEST(Autopilot, FindsAGoodNumberForUnlikeTasks) {
  for (const char* name : {"Jacobi", "yielding n-body", "training", "large n-body"}) {
    const Curve& curve = curve_of(name);
    const Replay run =
        replay({.curve = curve, .tasks = 96, .seconds_alone = 100, .are_unlike = true}, {}, 20);
    ASSERT_TRUE(run.finding && run.finding->by_launches) << name;
    EXPECT_GT(curve(run.finding->count, 100), 0.94 * peak_of(curve)) << name << ": " << run.finding->count;
    EXPECT_LT(run.longest_wait, 0.5) << name;
  }
}

TEST(Autopilot, AWholeBatchIsAboutAsQuickAsWithTheBestNumberByHand) {
  for (const auto& [name, best] : {std::pair("Jacobi", 3), {"yielding n-body", 10}, {"FP64", 32}}) {
    const Curve& curve = curve_of(name);
    const ImaginedBatch batch{.curve = curve, .tasks = 40, .seconds_alone = peak_of(curve), .spread = 0.3};
    EXPECT_GT(replay(batch, best).seconds / replay(batch).seconds, 0.85) << name;
  }
}

TEST(Autopilot, TheCardWorksWhileLaterTasksOpenIt) {
  const ImaginedBatch batch{
      .curve = curve_of("GROMACS"), .tasks = 48, .seconds_alone = 1.5, .start_up = 0.1, .opening = 0.3};
  EXPECT_GT(best_by_hand(batch) / replay(batch).seconds, 1.15);
}

TEST(Autopilot, TasksThatOpenOrLeaveTheCardDoNotBendItsCurve) {
  for (const char* name : {"GROMACS", "DHFR", "training"}) {
    const Replay run = replay({.curve = curve_of(name),
                               .tasks = 100,
                               .seconds_alone = peak_of(curve_of(name)),
                               .opening = 0.3,
                               .tries_the_card = true,
                               .closing = 0.8});
    ASSERT_TRUE(run.finding) << name;
    EXPECT_LT(run.worst_error, 0.07) << name;
  }
}

TEST(Line, TheOldestOpenTheCardFirst) {
  TaskReadings readings = Launching(8).readings;
  EXPECT_THAT(search::behind_in_line(readings), ElementsAre(4, 5, 6, 7)) << "all may come at once";
  for (TaskReading& reading : readings) reading.is_opening = true;
  EXPECT_THAT(search::behind_in_line(readings), ElementsAre(4, 5, 6, 7));
  readings[1] = {.task = 1, .has_context = true};
  readings[6].has_context = true;
  readings[7].is_stopping = true;
  EXPECT_THAT(search::behind_in_line(readings), ElementsAre(5));
}

TEST(Line, NobodyWaitsForTasksThatDoNotCome) {
  TaskReadings readings = Launching(8).readings;
  readings[7].is_opening = true;
  EXPECT_THAT(search::behind_in_line(readings), ElementsAre(4, 5, 6));
}

TEST(Autopilot, SaysSoIfMoreTasksMightHaveDoneBetter) {
  const auto more_may_pay = [](const char* name) {
    const Replay run = replay({.curve = curve_of(name), .tasks = 8, .seconds_alone = 100}, {}, 10);
    return run.finding.value().more_may_pay;
  };
  EXPECT_TRUE(more_may_pay("FP64"));
  EXPECT_FALSE(more_may_pay("Jacobi"));
}

TEST(Autopilot, WaitsForNewTasksToStartUp) {
  const Replay run = replay({.curve = curve_of("FP64"), .seconds_alone = 100, .start_up = 6}, {}, 18);
  EXPECT_GE(run.finding.value().count, 16);
}

TEST(Autopilot, ABatchThatIsFedDoesNotStayWithItsFirstTask) {
  const ImaginedBatch batch{.curve = curve_of("training"), .seconds_alone = 100, .only_one_until = 1};
  const Replay run = replay(batch, {}, 12);
  EXPECT_GE(run.most_started, 16);
  EXPECT_GE(run.finding.value().count, 13);
}

TEST(Autopilot, KeepsToItsLimit) {
  const Replay run = replay({.curve = curve_of("FP64"), .tasks = 30, .seconds_alone = 4, .most = 11});
  EXPECT_EQ(run.most_started, 11);
}

TEST(Autopilot, WithoutLaunchesItGoesByFinishedTasks) {
  const auto run = [](const Curve& curve, int tasks, bool is_container) {
    return replay({.curve = curve,
                   .tasks = tasks,
                   .seconds_alone = 0.5,
                   .start_up = 0,
                   .load_library = false,
                   .is_container = is_container});
  };
  for (const bool is_container : {true, false}) {
    const auto finding = run(curve_of("Jacobi"), 150, is_container).finding.value();
    EXPECT_LE(finding.count, 5) << is_container;
    EXPECT_FALSE(finding.by_launches);
  }
  EXPECT_GE(run(measured({{1, 1}, {16, 16}}), 400, true).finding.value().count, 12);
  const Replay few = run(curve_of("Jacobi"), 40, true);
  EXPECT_TRUE(!few.finding && few.most_started == 8) << "too few are left to repay a trial";
}

TEST(TaskGauge, AStragglerDoesNotHoldItUp) {
  search::TaskGauge gauge;
  gauge.restart(2);
  gauge.task_started(0);
  int ended = 0;
  while (ended < 100 && !gauge.task_ended(gauge.task_started(5.0 * ended), 5.0 * ended + 5)) ++ended;
  EXPECT_LT(ended, 30);
}

TEST(Pacer, StartsSpareTasksInProportionToTheirStartUp) {
  search::Pacer pacer;
  EXPECT_EQ(pacer.to_start(4, 1000), 4);
  pacer.task_ended(12, 4);
  EXPECT_EQ(pacer.to_start(4, 1000), 6);
  EXPECT_FALSE(pacer.mostly_starting());
  for (int task = 0; task < 50; ++task) pacer.task_ended(5, 4.99);
  EXPECT_EQ(pacer.to_start(4, 1000), 36) << "but not without bound";
  EXPECT_TRUE(pacer.mostly_starting());
  for (int task = 0; task < 20; ++task) pacer.task_ended(60, 1);
  EXPECT_EQ(pacer.to_start(4, 1000), 5) << "long tasks have followed the short ones";
  EXPECT_FALSE(pacer.mostly_starting());
}

TEST(Pacer, StartsTheNextWaveBeforeEqualTasksEndTogether) {
  for (const std::uint64_t second : {1000U, 5000U}) {
    search::Pacer pacer;
    pacer.see({{1, 1000}, {2, second}}, 0);
    pacer.task_ended(100, 2);
    pacer.task_ended(100, 2);
    const auto to_start_at = [&](std::uint64_t launches) {
      pacer.see({{3, launches}, {4, launches}, {5, launches}}, static_cast<double>(launches) / 10);
      return pacer.to_start(3, 1000);
    };
    EXPECT_EQ(to_start_at(1), 4);
    EXPECT_EQ(to_start_at(900), 4);
    EXPECT_EQ(to_start_at(990), second == 1000 ? 6 : 4) << "unlike tasks give no hint";
    EXPECT_EQ(to_start_at(9000), 4) << "these are longer after all";
  }
}

TEST(Pacer, LeavesNoSmallLastWave) {
  EXPECT_EQ(search::Pacer().to_start(8, 13), 8);
  EXPECT_EQ(search::Pacer().to_start(8, 12), 12);
  EXPECT_EQ(search::Pacer().to_start(16, 100, 24), 24);
  EXPECT_EQ(search::Pacer().to_start(16, 32, 24), 32) << "a trial of more leaves no small last wave";
}

TaskReading at_work(int task, double last_launch) {
  return {.task = task, .last_launch = last_launch, .has_context = true};
}

TaskReading lacking(int task, double since, std::int64_t wanted_mib = 500) {
  return {.task = task, .has_context = true, .lack = {{wanted_mib, since}}};
}

TEST(Relief, AFailedAllocationWaitsWhileOthersWork) {
  const search::Relief relief =
      search::relieve({lacking(1, 0), at_work(2, 999), lacking(3, 0)}, 1000, 1000.3);
  EXPECT_THAT(relief.retry, ElementsAre(1)) << "the oldest has the first go";
  EXPECT_TRUE(relief.fail.empty() && !relief.evict);
}

TEST(Relief, EveryCallIsTriedAgainBeforeTheYoungestIsEvicted) {
  std::set<int> retried;
  for (int step = 0; step < 100; ++step) {
    const double now = 7.01 + step * kStepSeconds;
    const search::Relief relief =
        search::relieve({lacking(1, 0), lacking(2, 7), lacking(3, 0), {4}}, 1000, now);
    EXPECT_THAT(relief.fail, IsEmpty());
    EXPECT_EQ(relief.evict, now > 8.5 ? std::optional(3) : std::nullopt)
        << "the fourth has no memory to give";
    if (!relief.evict) retried.insert(relief.retry.begin(), relief.retry.end());
  }
  EXPECT_THAT(retried, ElementsAre(1, 2, 3));
}

TEST(Relief, EvictsOneAtATimeAndNobodyWhoMayYetEnd) {
  TaskReadings readings{lacking(1, 0), at_work(2, 0)};
  EXPECT_EQ(search::relieve(readings, 1000, 60).evict, std::nullopt);
  EXPECT_EQ(search::relieve(readings, 1000, 200).evict, 2) << "it may be waiting for the first";
  readings.push_back(lacking(3, 0));
  readings.back().is_stopping = true;
  const search::Relief relief = search::relieve(readings, 1000, 200);
  EXPECT_EQ(relief.evict, std::nullopt);
  EXPECT_THAT(relief.fail, ElementsAre(3)) << "so that it can leave";
}

TEST(Relief, WhatWouldNotFitAloneFails) {
  EXPECT_THAT(search::relieve({at_work(1, 0), lacking(2, 0, 1001)}, 1000, 0).fail, ElementsAre(2));
  EXPECT_THAT(search::relieve({lacking(1, 0)}, {}, 1).fail, IsEmpty())
      << "memory takes a moment to come free";
  const search::Relief alone = search::relieve({lacking(1, 0)}, {}, 2);
  EXPECT_TRUE(alone.fail == Ints{1} && !alone.evict);
}

TEST(LongRun, WaitsForCopiesThatHaveYetToBegin) {
  Launching card(8);
  tune::Sweep sweep(8, false);
  while (card.now < 60 && sweep.see(card.readings, card.now)) card.step(card.now < 5 ? Ints{7} : Ints());
  EXPECT_GT(card.now, 5);
  EXPECT_NEAR(sweep.scores().at(8).mean(), 8 * 10 / kStepSeconds, 50);
}

TEST(LongRun, ComesCloseToTheBestOfAllSettingsInAMinute) {
  for (const auto& named : {std::pair("small n-body", curve_of("small n-body")),
                            {"Jacobi", curve_of("Jacobi")},
                            {"DHFR", curve_of("DHFR")},
                            {"with shares", with_shares}}) {
    const Curve& curve = named.second;
    const tune::Space space{.most_per_gpu = 32,
                            .cores_per_gpu = 16,
                            .with_mps = true,
                            .shares = {100, 50, 25, 13},
                            .vary_sync = true};
    tune::Search search(space);
    search.record({}, 1000 / kStepSeconds);
    double seconds = 0;
    const auto run = [&](const tune::Candidate& choice, tune::Sweep& sweep) {
      Launching card(choice.per_gpu);
      for (std::optional<Ints> held = Ints(); held && card.now < 60;
           held = sweep.see(card.readings, card.now)) {
        const int awake = choice.per_gpu - length(*held);
        card.step(*held, 1000 * curve(awake, choice.share) / awake * (1 + 0.01 * std::sin(7 * card.now)));
      }
      seconds += card.now + 0.1 * choice.per_gpu + 1;  // with their contexts, and their end
      return true;
    };
    tune::search_long_run(space, run, search);
    const tune::Candidate best = search.winner().choice;
    EXPECT_GT(curve(best.per_gpu, best.share), 0.97 * std::max(peak_of(curve), peak_of(curve, 13)))
        << named.first << ": " << best.per_gpu << " at " << best.share;
    EXPECT_LT(seconds, 60) << named.first;
  }
}

}  // namespace
}  // namespace gpuseat::test
