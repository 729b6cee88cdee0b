// The autopilot, replayed on an imagined card with measured curves and noise.
#include <gmock/gmock.h>

#include "support/imagined_card.h"
#include "tune/long_run.h"

namespace gpuseat::test {
namespace {

using autopilot::Setting;
using testing::HasSubstr;

const Curve& curve_of(const std::string& name) {
  return std::ranges::find(recorded_curves(), name, &std::pair<std::string, Curve>::first)->second;
}

/// Like the small n-body: a share lets more clients in before they get in each other's way.
double with_shares(int count, int share) {
  const double each = share == 13 ? 0.55 : share == 25 ? 0.8 : 1;
  return count * share > 1000 ? 2.5 : std::min(count * each, share == 13 ? 11 : share == 25 ? 9.3 : 7);
}

TEST(Autopilot, FindsAGoodNumber) {
  for (const auto& [name, curve] : recorded_curves()) {
    const Replay run = replay({.curve = curve, .tasks = 96, .seconds_alone = 2.5 * peak_of(curve) + 4});
    EXPECT_GT(curve(run.last.count, 100), 0.9 * peak_of(curve)) << name << ": " << run.reason;
  }
}

TEST(Autopilot, SaysSoIfTheBatchEndedBeforeMoreTasksWereMeasured) {
  const auto reason = [](const char* name, int tasks) {
    return replay({.curve = curve_of(name), .tasks = tasks, .seconds_alone = 30, .noise = 0.002}).reason;
  };
  EXPECT_THAT(reason("FP64", 12), HasSubstr("have not been measured"));
  EXPECT_THAT(reason("FP64", 64), testing::Not(HasSubstr("have not been measured")));
}

TEST(Autopilot, WaitsForNewTasksToWarmUp) {
  const Replay run =
      replay({.curve = curve_of("DHFR"), .tasks = 32, .seconds_alone = 10, .warm_up = 6, .noise = 0.002});
  EXPECT_GE(run.last.count, 16) << run.reason;
}

TEST(Autopilot, DoesNotJudgeTasksWhoseContextsHoldEachOtherUp) {
  const Replay run =
      replay({.curve = curve_of("FP64"), .tasks = 64, .seconds_alone = 30, .context = 0.13, .noise = 0.002});
  EXPECT_GE(run.last.count, 16) << run.reason;
}

TEST(Autopilot, WaitsForTheSecondContextOfAProgramThatMakesTwo) {
  const Replay run = replay({.curve = curve_of("FP64"),
                             .tasks = 96,
                             .seconds_alone = 20,
                             .context = 0.2,
                             .makes_two_contexts = true,
                             .noise = 0.002});
  EXPECT_GE(run.last.count, 16) << run.reason;
}

TEST(Autopilot, GivesTasksLongerToWarmUpWhereTheyOutnumberTheCores) {
  const Curve rising = measured({{1, 1}, {32, 20}});
  const Replay run = replay({.curve = rising, .tasks = 40, .seconds_alone = 90, .warm_up = 3, .cores = 8});
  EXPECT_EQ(run.last.count, 32) << run.reason;
}

TEST(Autopilot, DoesNotExpectLaterTasksToCompileAgain) {
  const Replay run = replay({.curve = curve_of("yielding n-body"),
                             .tasks = 40,
                             .seconds_alone = 30,
                             .compiling = 10,
                             .noise = 0.002});
  EXPECT_THAT(run.last.count, testing::AnyOf(10, 12)) << run.reason;
  EXPECT_LT(run.found_at, 22);
}

TEST(Autopilot, KeepsToItsLimit) {
  const Replay run = replay({.curve = curve_of("DHFR"), .tasks = 30, .seconds_alone = 4, .most = 11});
  EXPECT_EQ(run.most_started, 11);
}

TEST(Autopilot, FinishedTasksHaveTheLastWord) {
  ImaginedBatch batch{
      .curve = curve_of("small n-body"), .tasks = 400, .seconds_alone = 5, .counter = curve_of("Jacobi")};
  const Replay misled = replay(batch);
  EXPECT_THAT(misled.last.count, testing::AnyOf(8, 9, 10));
  EXPECT_THAT(misled.reason, HasSubstr("had said otherwise"));
  EXPECT_THAT(replay({.curve = curve_of("DHFR"), .tasks = 500, .seconds_alone = 2}).reason,
              HasSubstr("bore that out"));
}

TEST(Autopilot, WithoutCountersItGoesByFinishedTasks) {
  const auto found = [](const Curve& curve, int tasks) {
    const Replay run = replay({.curve = curve, .tasks = tasks, .seconds_alone = 4, .has_counters = false});
    return run.last.count;
  };
  EXPECT_EQ(found(measured({{1, 1}, {16, 16}}), 90), 12);
  EXPECT_LE(found(curve_of("Jacobi"), 150), 5);
  EXPECT_EQ(found(curve_of("Jacobi"), 40), 8) << "too few are left to repay a trial";
}

TEST(Autopilot, ShortTasksKeepOneConnectionOnlyIfItPays) {
  ImaginedBatch batch{.curve = curve_of("small n-body"),
                      .tasks = 200,
                      .seconds_alone = 0.01,
                      .context = 0.16,
                      .quick_context = 0.08};
  const Replay run = replay(batch);
  EXPECT_TRUE(run.last.one_connection);
  EXPECT_GE(run.with_one_connection, 200 - 16) << "it is tried from the second wave on";
  EXPECT_LT(run.seconds, 1.1 * replay(batch, Setting{8, 100, true}).seconds);
  EXPECT_FALSE(replay({.curve = batch.curve, .tasks = 200, .seconds_alone = 1.5}).last.one_connection);
}

TEST(Autopilot, LongTasksThatFollowShortOnesGetTheirConnectionsBack) {
  for (const int short_ones : {8, 100}) {
    const Replay run = replay({.curve = curve_of("DHFR"),
                               .tasks = short_ones + 100,
                               .empty_tasks = short_ones,
                               .context = 0.16,
                               .quick_context = 0.08});
    EXPECT_FALSE(run.last.one_connection);
    EXPECT_GT(run.with_one_connection, 0);
    EXPECT_LE(run.with_one_connection, short_ones + 8);
  }
}

TEST(Autopilot, ALongBatchFindsOutThatOnlyTheFirstWaveWasSlow) {
  const Replay run =
      replay({.curve = curve_of("FP64"), .tasks = 4000, .seconds_alone = 0.01, .compiling = 1});
  EXPECT_GT(run.with_one_connection, 0);
  EXPECT_FALSE(run.last.one_connection) << run.reason;
}

TEST(Autopilot, ChoosesAShareOnlyAmongThoseThatItIsGiven) {
  ImaginedBatch batch{.curve = with_shares, .tasks = 900, .seconds_alone = 4, .noise = 0.005};
  EXPECT_EQ(replay(batch).last.share, 100);
  batch.shares = {100, 50, 25, 13};
  const Setting last = replay(batch).last;
  EXPECT_GE(with_shares(last.count, last.share), 9.3) << last.count << " at " << last.share;
  batch = {.curve = curve_of("Jacobi"), .tasks = 60, .seconds_alone = 8, .shares = batch.shares};
  EXPECT_EQ(replay(batch).last.share, 50);
}

TEST(Autopilot, LowersTheShareOnlyForTasksThatUseLittleOfIt) {
  ImaginedBatch batch{
      .curve = curve_of("small n-body"), .tasks = 96, .seconds_alone = 7, .shares = {100, 50, 25, 13}};
  for (batch.seed = 1; batch.seed <= 5; ++batch.seed)
    EXPECT_GT(replay(batch, Setting{32, 13}).seconds / replay(batch).seconds, 0.92) << batch.seed;
  batch.curve = curve_of("DHFR");
  EXPECT_EQ(replay(batch).last.share, 25);
}

TEST(Autopilot, LooksAgainOnceTheLargerShareIsGone) {
  const Curve bad_mixture =
      measured({{1, 10}}, {{25, {{8, 60}, {16, 90}, {32, 30}}}, {13, {{16, 80}, {32, 110}}}});
  const Setting last =
      replay({.curve = bad_mixture, .tasks = 128, .seconds_alone = 10, .shares = {100, 50, 25, 13}}).last;
  EXPECT_EQ(last, (Setting{32, 13}));
}

TEST(Pauser, ATaskThatWarmsUpTakesNoPlace) {
  autopilot::Pauser pauser;
  const auto balance = [&](double now) {
    return pauser.balance([](int) { return autopilot::Quota{.most = 1, .warm_up = {3, 3}}; }, now);
  };
  for (const int task : {0, 1}) {
    pauser.add(task, 0, true, 10 * task);
    pauser.saw(task, {100 + task}, 518, 10 * task);
  }
  for (const double now : {10.1, 11.5, 12.9}) EXPECT_THAT(balance(now), testing::IsEmpty()) << now;
  EXPECT_THAT(balance(14), testing::ElementsAre(std::pair(1, true)));
}

TEST(Pauser, ATaskThatHasBegunAnotherContextIsWoken) {
  autopilot::Pauser pauser;
  const auto balance = [&](double now) {
    return pauser.balance([](int) { return autopilot::Quota{0}; }, now);
  };
  pauser.add(0, 0, true, 0);
  pauser.saw(0, {100}, 14, 0);
  EXPECT_THAT(balance(60), testing::IsEmpty()) << "it is still making its first";
  pauser.saw(0, {100}, 432, 60);
  EXPECT_THAT(balance(61), testing::ElementsAre(std::pair(0, true)));
  pauser.saw(0, {100}, 14, 62);
  EXPECT_THAT(balance(62), testing::ElementsAre(std::pair(0, false)));
}

TEST(WarmUp, MemoryThatKeepsRisingDelaysItsEndOnlyALittle) {
  const autopilot::WarmUp warm_up = autopilot::WarmUp{1, 1}.among_others(1);
  autopilot::SetUpWatch watch;
  int reading = 0;
  for (; reading < 100 && !warm_up.is_over(watch.at(reading / 4.0)); ++reading)
    watch.saw(518 + 2 * reading, reading / 4.0);
  EXPECT_NEAR(reading / 4.0, 3.25, 0.3);
}

TEST(TaskGauge, AStragglerDoesNotHoldItUp) {
  autopilot::TaskGauge gauge;
  gauge.restart(2, false);
  gauge.task_started(0);
  int ended = 0;
  while (ended < 100 && !gauge.task_ended(gauge.task_started(5.0 * ended), 5.0 * ended + 5)) ++ended;
  EXPECT_LT(ended, 30);
}

TEST(CounterGauge, TakesArithmeticBeforeMemoryAndWaitsForItToMove) {
  const auto counter = [](const autopilot::Activity& activity) {
    autopilot::CounterGauge gauge(2);
    for (int time = 0; time < 9; ++time) gauge.add(activity, time);
    return std::string(gauge.counter());
  };
  EXPECT_EQ(counter({2, 0, 0, 0, 60}), "FP32");
  EXPECT_EQ(counter({2, 9, 0, 0, 60}), "FP64");
  EXPECT_EQ(counter({2, 0, 1, 30, 60}), "tensor");
  EXPECT_EQ(counter({0, 0, 0, 0, 60}), "memory");
  EXPECT_EQ(counter({}), "");
}

TEST(LongRun, WaitsForCopiesThatHaveYetToBegin) {
  double now = 0;
  const auto glance = [&](int count, double activity) {
    now += 0.25;
    return tune::Glance{now, {count, count, count, {now, now}}, autopilot::Activity{activity}};
  };
  tune::SoloWatch solo;
  while (!solo.has_seen_enough(glance(1, 7))) continue;
  tune::Sweep sweep(solo, 8, 16, false);
  while (sweep.see(glance(8, now < 20 ? 0 : 50))) continue;
  EXPECT_NEAR(sweep.best().second.value, 50, 1);
}

/// Of a first copy whose activity falls from 7 to `left` for a while.
tune::SoloWatch watch_with_dip(double from, double seconds, double left) {
  tune::SoloWatch solo;
  for (int reading = 0;; ++reading) {
    const double now = 0.2 * reading;
    const double activity = now >= from && now < from + seconds ? left : 7;
    if (solo.has_seen_enough({now, {1, 1, 1, {now, now}}, autopilot::Activity{activity}})) return solo;
  }
}

int readings_of_sweep(const tune::SoloWatch& solo) {
  tune::Sweep sweep(solo, 24, 16, true);
  int readings = 0;
  for (std::optional<int> count = 24; count; ++readings) {
    count = sweep.see(
        {0.2 * readings, {24, *count, *count, {99, 99}}, autopilot::Activity{7 * std::sqrt(*count)}});
  }
  return readings;
}

TEST(LongRun, AShortDipOfTheFirstCopyDoesNotSlowTheSweeps) {
  const int calm = readings_of_sweep(watch_with_dip(0, 0, 7));
  for (int tenths = 0; tenths < 100; ++tenths) {
    for (const auto& [seconds, left] : {std::pair(0.2, 0.0), {0.2, 5.0}, {1.0, 0.0}, {1.0, 5.0}}) {
      const tune::SoloWatch solo = watch_with_dip(tenths / 10.0, seconds, left);
      SCOPED_TRACE(sformat("{} for {} s from {} s", left, seconds, tenths / 10.0));
      EXPECT_EQ(readings_of_sweep(solo), calm);
      // Before its work has been steady, a dip may as well be a part of its start.
      EXPECT_LT(solo.warm_up().seconds, tenths < 20 ? 4 : 0.1);
    }
  }
}

TEST(LongRun, ALongDipOfTheFirstCopyIsAPartOfItsStart) {
  for (const double left : {0.0, 2.0}) EXPECT_GE(watch_with_dip(3, 5, left).warm_up().seconds, 7.8) << left;
}

TEST(LongRun, ComesCloseToTheBestOfAllSettingsInAMinute) {
  std::vector<std::pair<std::string, Curve>> curves = recorded_curves();
  curves.emplace_back("with shares", with_shares);
  for (const auto& named : curves) {
    const Curve& curve = named.second;
    double now = 0;
    const auto glance = [&](int count, int share, double age) {
      const double noise = 1 + 0.01 * std::sin(7 * now);
      return tune::Glance{
          now += 0.25, {count, count, count, {age, age}}, autopilot::Activity{curve(count, share) * noise}};
    };
    tune::SoloWatch solo;
    while (!solo.has_seen_enough(glance(1, 100, now))) continue;
    const tune::Space space{.most_per_gpu = 32,
                            .cores_per_gpu = 16,
                            .with_mps = true,
                            .shares = {100, 50, 25, 13},
                            .vary_sync = true};
    tune::Search search(space);
    search.record({}, solo.score());
    const auto run = [&](const tune::Choice& choice, tune::Sweep& sweep) {
      now += 0.1 * choice.per_gpu + 1;  // their contexts, and their end
      for (std::optional<int> count = choice.per_gpu; count;)
        count = sweep.see(glance(*count, choice.share, 9));
      return true;
    };
    tune::search_long_run(space, solo, run, search);
    const tune::Choice best = search.winner().choice;
    EXPECT_GT(curve(best.per_gpu, best.share), 0.97 * std::max(peak_of(curve), peak_of(curve, 13)))
        << named.first;
    EXPECT_LT(now, 60) << named.first;
  }
}

}  // namespace
}  // namespace gpuseat::test
