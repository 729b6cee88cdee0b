// A batch's decisions, with no process and no clock.
#include <gmock/gmock.h>

#include <random>

#include "batch/memory_caps.h"
#include "batch/quarantine.h"
#include "support/imagined_node.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

using exec::Step;
using testing::ElementsAre;
using testing::HasSubstr;

struct BatchRun {
  batch::Ending ending;
  std::string states;  ///< of the tasks, with spaces between
  std::string said;
};

/// `lines` has semicolons between the tasks.
BatchRun run_batch_on(ImaginedNode& node, const std::string& lines, const batch::BatchOptions& options = {},
                      std::optional<double> job_seconds_left = {}, const Scratch& scratch = Scratch()) {
  auto tasks = sources::TaskList::from_text(replaced(lines, ";", "\n"), "");
  batch::Journal journal(scratch.path(), tasks, {batch::Journal::Access::kAlone});
  batch::Intake intake(tasks, journal);
  BatchRun run;
  const batch::Console console{[&](std::string_view, const std::string& text) { run.said += text + "\n"; },
                               [](const std::string&) {}, [] { return true; }, [] {}};
  run.ending =
      batch::run_tasks(journal, intake, {node, node, [&] { return node.now(); }, "n1", job_seconds_left},
                       options, batch::Company::kNone, console);
  Strings states;
  for (int task = 0; task < tasks.size(); ++task)
    states.emplace_back(engine::outcome_name(journal.state(task).outcome));
  run.states = join(states, " ");
  return run;
}

/// As `gpuseat add` does. An added task's last word stands for a line.
void add_task(const Scratch& scratch, const std::string& line, const char* needs = "") {
  EXPECT_TRUE(batch::feed_task(
      scratch.path(), {{"app", line}, scratch.path(), {}, sources::parse_needs(needs, "")}, {"user"}, ""));
}

/// As another process does to a running batch.
void give_order(const Scratch& scratch, const std::string& lines, void (batch::Journal::*order)(int),
                int task) {
  const auto tasks = sources::TaskList::from_text(replaced(lines, ";", "\n"), "");
  batch::Journal journal(scratch.path(), tasks, {batch::Journal::Access::kSteer});
  const batch::Journal::Turn turn(journal);
  (journal.*order)(task - 1);
}

Ints order_of_starts(const ImaginedNode& node) {
  Ints tasks;
  for (const auto& attempt : node.attempts()) tasks.push_back(attempt.task);
  return tasks;
}

TEST(Runner, RefillsAFreedSlotAtOnce) {
  ImaginedNode node(2, 1);
  const BatchRun run = run_batch_on(node, "9;2;3;4");
  EXPECT_EQ(run.states, "done done done done");
  EXPECT_EQ(run.ending.seconds, 9);
  EXPECT_EQ(node.attempts_at(4).front().started, 5);
  EXPECT_EQ(run.said, "");
}

TEST(Runner, ATimeoutWarnsFirstAndATaskThatSavesIsNotDone) {
  ImaginedNode node(1, 2);
  EXPECT_EQ(run_batch_on(node, "100 saves;5", {.timeout_seconds = 10}).states, "timeout done");
  EXPECT_THAT(node.attempts_at(1).front().steps, ElementsAre(Step::kWarn));
}

TEST(Runner, ARetryStartsOnlyWhenTheLastAttemptHasGone) {
  ImaginedNode node(1, 4);
  run_batch_on(node, "100 saves", {.retries = 2, .timeout_seconds = 10});
  ASSERT_EQ(node.attempts().size(), 3);
  for (const auto& attempt : node.attempts()) EXPECT_EQ(attempt.most_beside, 0);
}

TEST(Runner, StartsNothingThatTheJobsEndWouldCutOff) {
  ImaginedNode node(1, 1);
  const BatchRun run = run_batch_on(node, "40;40;40", {}, 100);
  EXPECT_EQ(run.states, "done done pending");
  EXPECT_EQ(run.ending.reason, "the time limit");
}

TEST(Runner, TheTimeLimitAsksAndLeavesTheGraceToTheSupervisor) {
  ImaginedNode node(1, 1);
  EXPECT_EQ(run_batch_on(node, "100 saves", {.time_limit_seconds = 20}).states, "stopped");
  EXPECT_THAT(node.attempts().front().steps, ElementsAre(Step::kAsk));
}

TEST(Runner, EveryRunUnderATimeLimitGetsSomethingDone) {
  const Scratch scratch;
  for (const char* states :
       {"stopped pending pending pending", "pending done done pending", "stopped done done done"}) {
    ImaginedNode node(1, 1);
    const BatchRun run = run_batch_on(node, "500;1;95;95", {.time_limit_seconds = 100}, {}, scratch);
    // A task that was cut off keeps that state until it runs again.
    EXPECT_EQ(run.states.substr(run.states.find(' ')),
              std::string(states).substr(std::string(states).find(' ')));
    EXPECT_EQ(contains(run.said, "task 1 ('500') may take longer"), !contains(states, "stopped pending"));
  }
}

TEST(Runner, AResumedSampleOfVersion1RunsOnlyWhatWasLeft) {
  const Scratch scratch;
  const std::string sample = GPUSEAT_SOURCE_DIR "/tests/samples/journal-v1/";
  os::write_user_file(scratch.file("journal"), os::read_file(sample + "tasks.gpuseat/journal").value());
  const std::string lines = os::read_file(sample + "tasks").value();
  for (const Ints& left : {Ints({5, 6}), Ints()}) {
    ImaginedNode node(1, 1);
    EXPECT_EQ(run_batch_on(node, lines, {}, {}, scratch).states, "done done failed timeout done done");
    EXPECT_EQ(order_of_starts(node), left);
  }
}

TEST(Runner, ATaskThatStatesItsTimeIsLeftForALaterRunOrStoppedAtIt) {
  ImaginedNode node(1, 1);
  const BatchRun run =
      run_batch_on(node, "50;40 #gpuseat time=60s;30 #gpuseat time=10s", {.time_limit_seconds = 100});
  EXPECT_EQ(run.states, "done pending timeout");
  EXPECT_EQ(run.ending.reason, "the time limit");
}

TEST(Runner, ATaskThatRanOutOfMemoryGetsMoreRoomAfterTheOthersHaveStarted) {
  ImaginedNode node(1, 4);
  const BatchRun run = run_batch_on(node, "5;1 huge;1 greedy;5;5;5;5;5;5;5;5;5");
  EXPECT_EQ(run.states, "done failed done done done done done done done done done done");
  EXPECT_LT(node.attempts_at(12).front().started, 13) << "10 without them";
  EXPECT_EQ(node.attempts_at(3).back().most_beside, 0);
  EXPECT_THAT(run.said, HasSubstr("ran out of GPU memory even when alone"));
}

TEST(Runner, SmallTasksFillGapsAndALargeOneIsNotStarved) {
  ImaginedNode node(1, 8);
  std::string lines = "10 #gpuseat gpu-mem=30G;10 #gpuseat gpu-mem=60G";
  for (int task = 0; task < 40; ++task) lines += sformat(";{} #gpuseat gpu-mem=10G", 3 + task % 3);
  run_batch_on(node, lines);
  EXPECT_EQ(node.attempts_at(3).front().started, 0);
  EXPECT_EQ(node.attempts_at(2).front().started, 10);
}

TEST(Runner, ATaskThatNeverFitsIsNamedAndTheRestRun) {
  ImaginedNode node(2, 2);
  const BatchRun run = run_batch_on(node, "1 #gpuseat gpus=3;1;2 #gpuseat gpus=3;1 #gpuseat gpus=2");
  EXPECT_EQ(run.states, "pending done pending done");
  EXPECT_THAT(
      run.said,
      HasSubstr("task 1 ('1'), like 1 more, cannot run here: it needs gpus=3, and the batch has 2 GPUs"));
  EXPECT_THAT(run.ending.reason, HasSubstr("do not fit"));
}

TEST(Runner, AnErrorStartsNoMoreAndLetsRunningTasksFinish) {
  const Scratch scratch;
  ImaginedNode node(1, 2);
  node.at(1, [&] { os::remove_tree(scratch.file("locks")); });
  EXPECT_THROW(run_batch_on(node, "2;9;1", {}, {}, scratch), Error);
  ImaginedNode later(1, 2);
  EXPECT_EQ(run_batch_on(later, "2;9;1", {}, {}, scratch).states, "done done done");
  EXPECT_THAT(order_of_starts(later), ElementsAre(3));
}

TEST(Runner, NoTaskPassesABarrier) {
  ImaginedNode node(1, 4);
  const BatchRun run = run_batch_on(node, "1 fails;7;#DISBATCH BARRIER;2;#DISBATCH BARRIER CHECK;1");
  EXPECT_EQ(run.states, "failed done done pending");
  EXPECT_EQ(node.attempts_at(3).front().started, 7);
  EXPECT_THAT(run.ending.reason, HasSubstr("BARRIER CHECK"));
}

TEST(Runner, FollowsAReservationThatIsExtended) {
  const Scratch scratch;
  auto tasks = sources::TaskList::from_text("15\n100\n", "");
  batch::Journal journal(scratch.path(), tasks, {batch::Journal::Access::kAlone});
  batch::Intake intake(tasks, journal);
  ImaginedNode node(1, 2);
  const batch::Machine machine{node, node, [&] { return node.now(); },
                               "n1", {},   [&] { return (node.now() < 5 ? 10 : 20) - node.now(); }};
  const batch::Console console{[](std::string_view, const std::string&) {}, {}, {}, [] {}};
  EXPECT_NEAR(batch::run_tasks(journal, intake, machine, {}, batch::Company::kNone, console).seconds, 20,
              0.2);
  EXPECT_EQ(journal.count(batch::Outcome::kDone), 1);
}

TEST(Runner, OnlyASecondInterruptCutsTheGraceShort) {
  for (const auto& [signal, second] : {std::pair(SIGINT, Step::kKill), {SIGTERM, Step::kAsk}}) {
    ImaginedNode node(1, 1);
    node.signal_at(1, signal);
    node.signal_at(2, signal);
    const BatchRun run = run_batch_on(node, "100 saves;1");
    EXPECT_EQ(run.states, "stopped pending");
    EXPECT_EQ(run.ending.interrupted, signal == SIGINT);
    EXPECT_THAT(node.attempts().front().steps, ElementsAre(Step::kAsk, second));
  }
}

TEST(Runner, ASchedulersWarningLetsRunningTasksFinish) {
  ImaginedNode node(1, 1);
  node.signal_at(1, SIGUSR1);
  EXPECT_EQ(run_batch_on(node, "5;5").states, "done pending");
}

TEST(Runner, ATaskThatDiesOfTheSchedulersWarningHasNotFailed) {
  for (const double sent : {4.5, 5.5}) {
    ImaginedNode node(1, 2);
    node.signal_at(sent, SIGUSR1);
    EXPECT_EQ(run_batch_on(node, "5 warned;9").states, "stopped done");
  }
}

TEST(Runner, AfterAFaultEachSuspectRunsAloneAndOtherCardsGoOn) {
  ImaginedNode node(2, 2);
  const BatchRun run = run_batch_on(node, "9;9;1 faults;9");
  EXPECT_EQ(run.states, "done done fault done");
  EXPECT_THAT(run.said, HasSubstr("2 suspects alone"));
  for (const int task : {1, 3}) {
    ASSERT_EQ(node.attempts_at(task).size(), 2);
    EXPECT_EQ(node.attempts_at(task).back().most_beside, 0);
  }
  EXPECT_EQ(node.attempts_at(2).size() + node.attempts_at(4).size(), 2);
}

TEST(Runner, ADeadDaemonGetsNoTaskUntilItIsReplacedAndNobodyIsStopped) {
  ImaginedNode node(1, 2);
  node.kill_daemon_at(1, 0);
  const BatchRun run = run_batch_on(node, "2;20;2");
  EXPECT_EQ(run.states, "done done done");
  EXPECT_THAT(run.said, HasSubstr("has died"));
  EXPECT_EQ(node.attempts().size(), 3);
  EXPECT_EQ(node.attempts_at(3).front().started, 20);
}

TEST(Runner, ATaskThatFailsWithItsDaemonRunsAgain) {
  ImaginedNode node(1, 1);
  node.kill_daemon_at(1, 0);
  EXPECT_EQ(run_batch_on(node, "2 fails").states, "failed");
  EXPECT_EQ(node.attempts().size(), 2);
}

TEST(Runner, WithoutAnyUsableDaemonTasksStayPending) {
  ImaginedNode node(1, 1);
  node.kill_daemon_at(1, 0);
  node.refuse_renewal();
  const BatchRun run = run_batch_on(node, "2;2");
  EXPECT_EQ(run.states, "done pending");
  EXPECT_THAT(run.ending.reason, HasSubstr("cannot be used"));
}

TEST(Runner, TheTasksOfALostCardRunElsewhereUnblamed) {
  ImaginedNode node(2, 2);
  node.lose_card_at(1, 0);
  EXPECT_EQ(run_batch_on(node, "5;5;5;5;5", {.halt = true}).states, "done done done done done");
  for (const auto& attempt : node.attempts()) EXPECT_TRUE(attempt.card == 1 || attempt.started < 1);
}

TEST(Runner, CardsAreOfferedBackOnlyWhenNoTaskWaits) {
  ImaginedNode node(2, 1);
  run_batch_on(node, "100;10;10");
  EXPECT_NEAR(node.told_none_waits().value_or(0), 10.5, 0.7);
}

TEST(Runner, ATaskThatAWarningReachedIsNotDoneWhateverItsStatus) {
  ImaginedNode node(1, 2);
  node.signal_at(1, SIGUSR1);
  EXPECT_EQ(run_batch_on(node, "2 hears;5").states, "stopped done");
}

TEST(Runner, ATaskThatRanOutOfMemoryBesideOthersIsNotDoneWhateverItsStatus) {
  ImaginedNode node(1, 2);
  EXPECT_EQ(run_batch_on(node, "5;1 skips").states, "done done");
  ASSERT_EQ(node.attempts_at(2).size(), 2);
  EXPECT_EQ(node.attempts_at(2).back().most_beside, 0);
}

TEST(Runner, NothingBehindAWaitRestsOnAFailureOrOnAnEarlierRun) {
  const Scratch scratch;
  const auto started_by = [&](const char* lines, const char* states) {
    ImaginedNode node(1, 2);
    EXPECT_EQ(run_batch_on(node, lines, {}, {}, scratch).states, states);
    return length(node.attempts());
  };
  EXPECT_EQ(started_by("1;2 fails;wait;3", "done failed pending"), 2);
  EXPECT_EQ(started_by("1;wait;3;wait;4", "done done done"), 2);
  EXPECT_EQ(started_by("1;wait;3;wait;4", "done done done"), 0);
  EXPECT_EQ(started_by("1;5;wait;3;wait;4", "done done done done"), 3);
  EXPECT_EQ(started_by("1;5;6 fails;wait;3;wait;4", "done done failed pending pending"), 1);
}

TEST(Runner, SaysWhenTasksAreLongForTheirTimeLimit) {
  for (const batch::BatchOptions& options :
       {batch::BatchOptions{.timeout_seconds = 100}, {.time_limit_seconds = 100}}) {
    ImaginedNode quick(1, 1);
    run_batch_on(quick, "20;20;20", options);
    EXPECT_FALSE(quick.told_short_of_time());
    ImaginedNode slow(1, 1);
    run_batch_on(slow, "60", options);
    EXPECT_NEAR(slow.told_short_of_time().value_or(0), 25, 1);
  }
}

TEST(Runner, RandomMishapsBlameOnlyTheGuiltyAndLoseNoTask) {
  std::mt19937 random(7);  // NOLINT(cert-msc*): seeded so that it repeats
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  for (int round = 0; round < 60; ++round) {
    const int cards = 2 + below(2);
    ImaginedNode node(cards, 1 + below(3));
    if (below(2) == 0) node.lose_card_at(below(10) + 0.25, 0);
    if (below(2) == 0) node.kill_daemon_at(below(10) + 0.5, 1);
    std::string lines;
    Strings expected;
    for (int task = 0; task < 12; ++task) {
      const int kind = std::min(below(8), 2);
      lines += sformat("{} {};", 1 + below(40) / 10.0, std::array{"fails", "faults", ""}.at(kind));
      expected.emplace_back(std::array{"failed", "fault", "done"}.at(kind));
    }
    EXPECT_EQ(run_batch_on(node, lines).states, join(expected, " ")) << "round " << round << ": " << lines;
  }
}

TEST(Runner, TasksThatAreAddedMeanwhileStartAsSoonAsThereIsRoom) {
  const Scratch scratch;
  ImaginedNode node(1, 2);
  node.at(3, [&] {
    add_task(scratch, "4");
    add_task(scratch, "4");
  });
  const BatchRun run = run_batch_on(node, "9", {}, {}, scratch);
  ASSERT_EQ(run.states, "done done done");
  EXPECT_NEAR(node.attempts_at(2).front().started, 3, 0.11);
  EXPECT_EQ(node.attempts_at(3).front().started, node.attempts_at(2).front().ended);
  EXPECT_EQ(run.ending.ran, 3);
}

TEST(Runner, ATaskThatIsAddedAsTheLastOneEndsStillRuns) {
  const Scratch scratch;
  ImaginedNode node(1, 1);
  node.at(2.05, [&] { add_task(scratch, "1"); });
  EXPECT_EQ(run_batch_on(node, "2.05", {}, {}, scratch).states, "done done");
  ImaginedNode later(1, 1);
  EXPECT_EQ(run_batch_on(later, "2.05", {}, {}, scratch).states, "done done");
  EXPECT_THAT(later.attempts(), testing::IsEmpty());
}

TEST(Runner, AnAddedTaskDoesNotWaitAtTheFilesBarrier) {
  const Scratch scratch;
  ImaginedNode node(1, 2);
  node.at(1, [&] { add_task(scratch, "20"); });
  ASSERT_EQ(run_batch_on(node, "9;wait;1", {}, {}, scratch).states, "done done done");
  EXPECT_THAT(order_of_starts(node), ElementsAre(1, 3, 2));
  EXPECT_EQ(node.attempts_at(2).front().started, 9) << "nor does the barrier wait for it";
}

TEST(Runner, AnAddedTaskThatNeverFitsFailsAtOnce) {
  const Scratch scratch;
  ImaginedNode node(1, 2);
  node.at(1, [&] { add_task(scratch, "1", "gpus=2"); });
  const BatchRun run = run_batch_on(node, "5;5;5", {}, {}, scratch);
  EXPECT_EQ(run.states, "done done done failed");
  EXPECT_THAT(run.said, HasSubstr("it needs gpus=2, and the batch has 1 GPU"));
  EXPECT_EQ(run.ending.reason, "");
}

TEST(Runner, ACancelledTaskThatWaitsNeverStartsAndHaltsNothing) {
  const Scratch scratch;
  ImaginedNode node(1, 1);
  node.at(1, [&] { give_order(scratch, "5;6;7", &batch::Journal::record_cancel, 2); });
  EXPECT_EQ(run_batch_on(node, "5;6;7", {.halt = true}, {}, scratch).states, "done cancelled done");
  EXPECT_THAT(order_of_starts(node), ElementsAre(1, 3));
}

TEST(Runner, ACancelledTaskThatRunsIsWarnedAndIsNeitherDoneNorRetried) {
  const Scratch scratch;
  ImaginedNode node(1, 1);
  node.at(5, [&] { give_order(scratch, "100 saves;1", &batch::Journal::record_cancel, 1); });
  const BatchRun run = run_batch_on(node, "100 saves;1", {.retries = 2}, {}, scratch);
  EXPECT_EQ(run.states, "cancelled done");
  EXPECT_THAT(order_of_starts(node), ElementsAre(1, 2));
  EXPECT_THAT(node.attempts().front().steps, ElementsAre(Step::kWarn));
  EXPECT_NEAR(node.attempts().front().ended, 7, 0.11);
  EXPECT_EQ(run.said, "");
}

TEST(Runner, ATaskThatIsMovedToTheFrontStartsNextButPassesNoBarrier) {
  for (const auto& [lines, order] :
       {std::pair("5;1;2;3", Ints({1, 4, 2, 3})), {"5;1;wait;2;3", Ints({1, 2, 4, 3})}}) {
    const Scratch scratch;
    ImaginedNode node(1, 1);
    node.at(1, [&, lines = lines] { give_order(scratch, lines, &batch::Journal::record_promotion, 4); });
    run_batch_on(node, lines, {}, {}, scratch);
    EXPECT_EQ(order_of_starts(node), order) << lines;
  }
}

TEST(Runner, ATaskFromFarBackIsMovedToTheFrontAndRunsOnce) {
  const Scratch scratch;
  ImaginedNode node(1, 1);
  const std::string lines = "5;" + join(Strings(599, "0.001"), ";");
  node.at(1, [&] { give_order(scratch, lines, &batch::Journal::record_promotion, 590); });
  run_batch_on(node, lines, {}, {}, scratch);
  ASSERT_EQ(node.attempts().size(), 600);
  EXPECT_EQ(node.attempts()[1].task, 590);
}

TEST(Runner, CountsTheMostTasksThatRanAtOnce) {
  for (const auto& [lines, most] : {std::pair("1;1;1", 3),
                                    {"1;1;wait;1;1", 2},
                                    {"#gpuseat gpus=1;1;1;1", 2},
                                    {"1;1;1;1;1;1;1;1;1;1", 8}}) {
    ImaginedNode node(2, 4);
    EXPECT_EQ(run_batch_on(node, lines).ending.most_at_once, most) << lines;
  }
}

TEST(Runner, TasksWithAndWithoutASizeShareACard) {
  ImaginedNode node(1, 4);
  ASSERT_EQ(run_batch_on(node, "9 #gpuseat gpus=1/2;2;3;4;1 #gpuseat gpus=1").states,
            "done done done done done");
  std::vector<double> starts;
  for (int task = 1; task <= 5; ++task) starts.push_back(node.attempts_at(task).front().started);
  EXPECT_THAT(starts, ElementsAre(0, 0, 0, 2, 9));
}

TEST(MemoryCaps, OneTaskCapsNothingAndACapIsLiftedAgain) {
  batch::MemoryCaps caps;
  EXPECT_FALSE(caps.ran_out(0, 1, 7) || caps.ran_out(0, 1, 3) || caps.ran_out(1, 2, 3));
  EXPECT_TRUE(caps.ran_out(0, 3, 2));
  Ints most;
  for (int done = 0; done < 8; ++done) {
    caps.succeeded(0);
    most.push_back(caps.most_on(0).value());
  }
  EXPECT_EQ(most, Ints({2, 2, 2, 3, 3, 3, 3, 4}));
  EXPECT_EQ(caps.most_on(1), std::nullopt);
}

TEST(Quarantine, OpensAfterAFreshServerAndEachSuspect) {
  batch::Quarantine quarantine;
  quarantine.begin("a", {4, 7});
  EXPECT_TRUE(quarantine.awaits_server("a") && quarantine.is_open("b") && quarantine.is_suspect(7));
  EXPECT_THAT(quarantine.server_renewed("a", true), ElementsAre());
  EXPECT_EQ(quarantine.next_suspect("a"), 4);
  EXPECT_EQ(quarantine.next_suspect("a"), 7);
  EXPECT_FALSE(quarantine.is_open("a"));
  EXPECT_EQ(quarantine.next_suspect("a"), std::nullopt);
  EXPECT_TRUE(quarantine.is_open("a") && !quarantine.has_work());
}

TEST(Quarantine, ALostDaemonHandsBackItsSuspectsAndStaysClosed) {
  batch::Quarantine quarantine;
  quarantine.begin("a", {4, 7});
  EXPECT_THAT(quarantine.server_renewed("a", false), ElementsAre(4, 7));
  EXPECT_TRUE(quarantine.is_lost("a") && !quarantine.is_open("a") && !quarantine.has_work());
}

}  // namespace
}  // namespace gpuseat::test
