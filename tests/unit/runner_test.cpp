// A batch's decisions, with no process and no clock.
#include <gmock/gmock.h>

#include <random>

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
                      std::optional<double> job_seconds_left = {}) {
  const Scratch scratch;
  const auto tasks = batch::TaskList::from_text(replaced(lines, ";", "\n"), "");
  batch::Journal journal(scratch.path(), tasks, {batch::Journal::Access::kAlone});
  BatchRun run;
  const batch::Console console{[&](std::string_view, const std::string& text) { run.said += text + "\n"; },
                               [](const std::string&) {}, [] { return true; }, [] {}};
  run.ending = batch::run_tasks(journal, {node, node, [&] { return node.now(); }, "n1", job_seconds_left},
                                options, false, console);
  Strings states;
  for (int task = 0; task < tasks.size(); ++task)
    states.emplace_back(batch::outcome_name(journal.state(task).outcome));
  run.states = join(states, " ");
  return run;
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
