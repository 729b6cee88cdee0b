// Task lists and the journal.
#include <gmock/gmock.h>

#include "base/lists.h"
#include "batch/journal.h"
#include "batch/task_log.h"
#include "os/files.h"
#include "os/range_lock.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

using batch::Journal;
using batch::Outcome;
using sources::TaskList;

TEST(TaskList, KeysFollowTheTextAndNotThePlace) {
  const TaskList before = TaskList::from_text("a\nb\nb\n", "");
  const TaskList after = TaskList::from_text("# new\nb\nc\n\nb\n a \n", "");
  EXPECT_EQ(after.find(before.key(0)), 3);
  EXPECT_EQ(after.find(before.key(1)), 0);
  EXPECT_EQ(after.find(before.key(2)), 2);
  EXPECT_EQ(before.find(after.key(1)), -1);
}

TEST(TaskList, AFileThatGrowsHasTheKeysOfOneThatIsReadWhole) {
  TaskList tasks = TaskList::from_text("a\nb\n", "");
  EXPECT_FALSE(tasks.extend("b\na\nc\n"));
  const std::string text = "a\nb\nwait\nb\nc\n";
  ASSERT_TRUE(tasks.extend(text));
  const TaskList whole = TaskList::from_text(text, "");
  ASSERT_EQ(tasks.size(), 4);
  for (int task = 0; task < 4; ++task) {
    EXPECT_EQ(tasks.find(whole.key(task)), task);
    EXPECT_EQ(tasks.shown(task, 1), whole.shown(task, 1));
  }
  ASSERT_EQ(tasks.barriers().size(), 1);
  EXPECT_EQ(tasks.barriers().front().before, 2);
  EXPECT_FALSE(TaskList::from_text("a\nb", "").extend("a\nbc\n")) << "its last line has changed";
}

/// The ids of all tasks, after those named have run.
Ints ids_after_running(const Scratch& scratch, const std::string& lines, const Ints& run) {
  const TaskList tasks = TaskList::from_text(lines, "");
  Journal journal(scratch.path(), tasks, {Journal::Access::kAlone});
  const Journal::Turn turn(journal);
  for (const int task : run) journal.record_start(task, {"n1", "0"});
  Ints ids;
  for (int task = 0; task < tasks.size(); ++task) ids.push_back(journal.state(task).id);
  return ids;
}

TEST(Journal, AnIdIsNeverGivenAgainEvenIfItsTaskIsTakenOut) {
  const Scratch scratch;
  EXPECT_EQ(ids_after_running(scratch, "b\nc\nd\n", {0, 1}), Ints({1, 2, 3}));
  EXPECT_EQ(ids_after_running(scratch, "a\nc\nd\n", {0}), Ints({3, 2, 4}));
  EXPECT_EQ(ids_after_running(scratch, "d\nc\nb\na\n", {}), Ints({4, 2, 1, 3}));
}

TEST(Journal, PeersThatFoundOtherTasksGiveNoIdTwice) {
  const Scratch scratch;
  const TaskList few = TaskList::from_text("b\n", "");
  const TaskList more = TaskList::from_text("a\nb\n", "");
  Journal one(scratch.path(), few, {Journal::Access::kWithPeers});
  Journal other(scratch.path(), more, {Journal::Access::kWithPeers});
  for (Journal* journal : {&one, &other}) {
    const Journal::Turn turn(*journal);
    journal->record_start(0, {"n1", "0"});
  }
  EXPECT_EQ(other.state(1).id, 1);
  EXPECT_EQ(other.state(0).id, 3);
}

TEST(Journal, Version1ResumesThoughItsLinesAreNowReadAsAScript) {
  const Scratch scratch;
  std::string text = "gpuseat-journal 1\nbegin 1 -\n";
  for (const char* line : {"./a &", "./b # first"})
    text += sformat("start {0} 2 1 n1 0\nend {0} done 0 1.000\n", digest(line));
  os::write_user_file(scratch.file("journal"), text + sformat("start {} 2 1 n1 0\n", digest("./c")));
  const TaskList tasks = TaskList::from_text("set -e\n./a &\n./b # first\n./c\n", "");
  Journal journal(scratch.path(), tasks, {Journal::Access::kAlone});
  EXPECT_EQ(journal.count(Outcome::kDone), 2);
  EXPECT_THAT(journal.log_path(0), testing::EndsWith(sformat("/2-{}.log", digest("./a &").substr(10))));
  const Journal::Turn turn(journal);
  journal.record_start(2, {"n1", "0"});
  EXPECT_EQ(journal.state(2).id, 3) << "that release gave all three the same id";
}

TEST(Journal, NoDirectoryGetsMoreThanTenThousandLogs) {
  const Scratch scratch;
  std::string lines;
  for (int task = 1; task <= 20000; ++task) lines += sformat("./run {}\n", task);
  const TaskList tasks = TaskList::from_text(lines, "");
  const Journal journal(scratch.path(), tasks, {Journal::Access::kAlone});
  EXPECT_THAT(journal.log_path(9998), testing::HasSubstr("/logs/9999-"));
  EXPECT_THAT(journal.log_path(19998), testing::HasSubstr("/logs/10000/19999-"));
  EXPECT_THAT(journal.log_path(19999), testing::HasSubstr("/logs/20000/20000-"));
  EXPECT_TRUE(os::exists(batch::TaskLog(journal.log_path(19999), true).path()));
}

TEST(Journal, TheLogsOfVersion2StayWhereTheyAre) {
  const Scratch scratch;
  const TaskList tasks = TaskList::from_text("./a\n", "");
  os::write_user_file(scratch.file("journal"),
                      sformat("gpuseat-journal 2\nrun 1 -\nstart {:016x} 20000 1 n1 0\n", tasks.key(0)));
  for (const auto access : {Journal::Access::kRead, Journal::Access::kAlone, Journal::Access::kRead})
    EXPECT_THAT(Journal(scratch.path(), tasks, {access}).log_path(0), testing::HasSubstr("/logs/20000-"));
}

void copy_sample(const std::string& name, const Scratch& scratch) {
  os::write_user_file(scratch.file("journal"),
                      os::read_file(GPUSEAT_SOURCE_DIR "/tests/samples/" + name + "/journal").value());
}

Strings facts_of(const Journal& journal) {
  Strings facts;
  for (int task = 0; task < journal.tasks().size(); ++task) {
    const batch::TaskState& state = journal.state(task);
    facts.push_back(sformat("{} {} x{}", state.id, engine::outcome_name(state.outcome), state.attempts));
    if (state.attempts == 0) continue;
    const batch::Place& place = journal.place(state);
    facts.back() += sformat(" {}:{} {}MiB {}", place.host, place.gpus, state.peak_mib, why_it_failed(state));
  }
  return facts;
}

/// A reader leaves it as it is, and the first writer converts it.
void expect_before_and_after_conversion(const Scratch& scratch, const TaskList& tasks, const Strings& facts) {
  for (const bool is_converted : {false, true}) {
    if (is_converted) {
      EXPECT_EQ(Journal(scratch.path(), tasks, {Journal::Access::kAlone}).damaged_lines(), 0);
    }
    const Journal journal(scratch.path(), tasks, {});
    EXPECT_EQ(facts_of(journal), facts);
    EXPECT_EQ(journal.damaged_lines(), 0);
    EXPECT_EQ(os::read_file(scratch.file("journal")).value().starts_with("{"), is_converted);
  }
}

TEST(Journal, TheSampleOfVersion1OpensWhole) {
  const Scratch scratch;
  copy_sample("journal-v1/tasks.gpuseat", scratch);
  expect_before_and_after_conversion(
      scratch,
      TaskList::from_text(sources::read_task_text(GPUSEAT_SOURCE_DIR "/tests/samples/journal-v1/tasks"), ""),
      {"1 done x1 n1:0 0MiB ", "2 done x1 n1:0,1 0MiB ", "3 failed x2 n1:0 0MiB exit status 3",
       "4 timeout x1 n1:0 0MiB passed its time", "5 stopped x1 n1:0 0MiB ", "6 pending x0"});
}

TEST(Journal, TheSampleOfVersion2OpensWhole) {
  const Scratch scratch;
  copy_sample("journal-v2/grid.gpuseat", scratch);
  expect_before_and_after_conversion(
      scratch,
      TaskList::from_template({"./sim", "{T}"}, {sources::parse_grid("T=290,300,310")},
                              {.workdir = "out/{T}"}),
      {"3 pending x0", "1 done x1 n1:0 2048MiB ", "2 failed x1 n1:0 0MiB ran out of GPU memory"});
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
      journal.record_end(task, {Outcome::kDone, 0, 12.5, 512});
    }
  };
  finish_all();
  const std::string whole = os::read_file(scratch.file("journal")).value();
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    os::write_user_file(scratch.file("journal"), cut);
    const Strings lines = split(cut.substr(0, cut.rfind('\n') + 1), '\n');
    const auto ends = filtered(lines, [](const std::string& line) { return line.starts_with(R"({"end":)"); });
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

}  // namespace
}  // namespace gpuseat::test
