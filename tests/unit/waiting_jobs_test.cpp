#include "jobs/waiting_jobs.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "os/spawn.h"
#include "reserve/guard.h"

namespace gpuseat::test {
namespace {

class WaitingJobsTest : public testing::Test {
 protected:
  ledger::Entry job(const Strings& cards, std::optional<double> limit = std::nullopt) {
    ledger::Entry entry;
    entry.id = std::to_string(entry.arrival = ++made);
    entry.cards = cards;
    entry.time_limit = limit;
    return entry;
  }

  [[nodiscard]] Strings window() const {
    Strings ids;
    for (const ledger::Entry* entry : waiting.window()) ids.push_back(entry->id);
    return ids;
  }

  jobs::WaitingJobs waiting;
  int made = 0;
};

TEST_F(WaitingJobsTest, OfThoseThatAskForTheSameOnlyTheFirstInTurnIsInTheWindow) {
  for (int i = 0; i < 1000; ++i) waiting.put(job({"a", "b"}));
  EXPECT_EQ(window(), Strings{"1"});
  waiting.remove("1");
  EXPECT_EQ(window(), Strings{"2"});
  ledger::Entry urgent = waiting.all().at("500");
  urgent.priority = 1;
  waiting.put(urgent);
  EXPECT_EQ(window(), Strings{"500"});
  urgent.obstacle = "after job 2";
  waiting.put(urgent);
  EXPECT_EQ(window(), Strings{"2"});
}

TEST_F(WaitingJobsTest, TheWindowIsBoundedYetLeavesNoCardAndNoJobWithoutAGpuOut) {
  for (int i = 1; i <= 100; ++i) waiting.put(job({"a"}, i));
  EXPECT_EQ(length(window()), jobs::WaitingJobs::kWindow);
  ledger::Entry pair = job({"a", "b"});
  pair.count = 2;
  ledger::Entry none = job({});
  none.count = 0;
  for (const ledger::Entry& entry : {pair, none, job({"b"}), job({"b"}, 1)}) waiting.put(entry);
  const Strings ids = window();
  EXPECT_EQ(Strings(ids.begin() + jobs::WaitingJobs::kWindow, ids.end()), (Strings{"101", "102", "103"}));
}

TEST(SuspendedTime, RunsInAllProcessesFromTheGuardsBeginningToItsEnd) {
  const reserve::SuspendedTime time;
  EXPECT_EQ(time.seconds(), 0);
  const os::Stopwatch around;
  ::waitpid(os::fork_child([&] { return time.begin(), 0; }), nullptr, 0);
  const os::Stopwatch within;
  const double least = within.seconds();
  EXPECT_GT(time.seconds(), least);
  ::waitpid(os::fork_child([&] { return time.end(), 0; }), nullptr, 0);
  const double sum = time.seconds();
  EXPECT_THAT(sum, testing::AllOf(testing::Gt(least), testing::Lt(around.seconds())));
  EXPECT_EQ(time.seconds(), sum);
}

}  // namespace
}  // namespace gpuseat::test
