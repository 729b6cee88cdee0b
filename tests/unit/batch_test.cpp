// Task lists, the journal, and the choice of how many tasks run at once.
#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "base/lists.h"
#include "batch/journal.h"
#include "batch/pacer.h"
#include "os/files.h"
#include "os/range_lock.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

using batch::Journal;
using batch::Outcome;
using batch::TaskList;

TEST(TaskList, KeysFollowTheTextAndNotThePlace) {
  const TaskList before = TaskList::from_text("a\nb\nb\n", "");
  const TaskList after = TaskList::from_text("# new\nb\nc\n\nb\n a \n", "");
  EXPECT_EQ(after.find(before.key(0)), 3);
  EXPECT_EQ(after.find(before.key(1)), 0);
  EXPECT_EQ(after.find(before.key(2)), 2);
  EXPECT_EQ(before.find(after.key(1)), -1);
}

TEST(TaskList, TemplatesAreFilledInOnePass) {
  const TaskList tasks = TaskList::from_template({"app", "{}/in", "{name}-{id}"}, {"runs/{id}.x/", "-a"});
  EXPECT_THAT(tasks.command(0), testing::ElementsAre("app", "runs/{id}.x//in", "{id}-1"));
  EXPECT_THAT(tasks.command(1), testing::ElementsAre("app", "./-a/in", "-a-2"));
}

TEST(Journal, CutAtAnyByteLosesOnlyTheCutRecord) {
  const Scratch scratch;
  const TaskList tasks = TaskList::from_text("a\nb\nc\n", "");
  const auto finish_all = [&] {
    Journal journal(scratch.path(), tasks, {Journal::Access::kAlone});
    const Journal::Turn turn(journal);
    for (int task = 0; task < tasks.size(); ++task) {
      if (journal.state(task).outcome == Outcome::kDone) continue;
      journal.record_start(task, {"n1", "0"});
      journal.record_end(task, Outcome::kDone, 0, 12.5);
    }
  };
  finish_all();
  const std::string whole = os::read_file(scratch.file("journal")).value();
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    os::write_user_file(scratch.file("journal"), cut);
    const Strings lines = split(cut.substr(0, cut.rfind('\n') + 1), '\n');
    const auto ends = filtered(lines, [](const std::string& line) { return line.starts_with("end "); });
    EXPECT_EQ(Journal(scratch.path(), tasks, {}).count(Outcome::kDone), length(ends)) << size;
    finish_all();
    const Journal mended(scratch.path(), tasks, {});
    EXPECT_EQ(mended.count(Outcome::kDone), 3) << size;
    EXPECT_EQ(mended.damaged_lines(), 0) << size;
  }
}

TEST(Journal, KnowsMountsWhoseLocksStayOnTheNode) {
  const char* mounts =
      "/dev/sda / ext4 rw 0 0\nx:/ /lustre lustre rw,localflock 0 0\nx:/ /lustre/ok lustre rw,flock 0 0\n";
  EXPECT_EQ(os::local_lock_option("/lustre/me/j", mounts), "localflock");
  EXPECT_EQ(os::local_lock_option("/lustre/ok/j", mounts), "");
  EXPECT_EQ(os::local_lock_option("/lustrous", mounts), "");
}

/// The level that the pacer ends at, where `total` is what a card gets done with so many tasks.
int settled_level(const std::function<double(int)>& total, int most, int tasks = 5000) {
  std::mt19937 random(4);  // NOLINT(cert-msc*): seeded so that it repeats
  std::normal_distribution<double> noise(1, 0.03);
  batch::Pacer pacer(8);
  std::deque<std::pair<int, double>> running;
  while (tasks > 0) {
    for (; length(running) < pacer.level(); --tasks)
      running.emplace_back(pacer.task_started(), 5 * pacer.level() / total(pacer.level()) * noise(random));
    pacer.task_ended(running.front().first, running.front().second, most, tasks);
    running.pop_front();
  }
  return pacer.level();
}

TEST(Pacer, RisesWhileThatPays) {
  EXPECT_EQ(settled_level([](int level) { return level; }, 16), 16);
  EXPECT_EQ(settled_level([](int level) { return std::min(level, 12); }, 64), 12);
}

TEST(Pacer, FallsWhereFewerAreFaster) {
  EXPECT_EQ(settled_level([](int level) { return 1 + 1.0 / level; }, 16), 1);
}

TEST(Pacer, StaysWhereNothingIsGainedOrFewTasksAreLeft) {
  EXPECT_EQ(settled_level([](int) { return 1; }, 16), 8);
  EXPECT_EQ(settled_level([](int level) { return level; }, 16, 60), 8);
}

}  // namespace
}  // namespace gpuseat::test
