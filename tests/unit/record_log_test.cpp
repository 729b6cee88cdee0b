#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "os/files.h"
#include "record/log.h"
#include "support/scratch.h"

namespace gpuseat::test {
namespace {

using record::Log;
using record::Record;

constexpr record::Format kNotes{"gpuseat-notes", 2, "free some space"};

Strings notes_in(Log& log) {
  Strings notes;
  log.read([&](const Record& record) {
    notes.push_back(record.at("note"));
    return true;
  });
  return notes;
}

Record note(const std::string& text) { return {{"note", text}}; }

/// Files take no more than so many bytes, as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) {
    ::getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{bytes, before_.rlim_max};
    ::setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    ::setrlimit(RLIMIT_FSIZE, &before_);
    static_cast<void>(std::signal(SIGXFSZ, handler_));
  }

 private:
  rlimit before_{};
  sighandler_t handler_ = std::signal(SIGXFSZ, SIG_IGN);
};

class RecordLog : public testing::Test {
 protected:
  [[nodiscard]] Log opened() const { return Log::open(path, kNotes, O_RDWR).value(); }
  [[nodiscard]] std::string text() const { return os::read_file(path).value(); }

  Scratch scratch;
  std::string path = scratch.file("log");
};

TEST_F(RecordLog, ACutAtAnyByteLosesOnlyWhatWasCutAndTheNextAppendMendsIt) {
  const Strings all{"one", "two\n", "three"};
  Log::create(path, kNotes, std::vector{note(all[0]), note(all[1]), note(all[2])});
  const std::string whole = text();
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    const std::string cut = whole.substr(0, size);
    os::write_user_file(path, cut);
    Strings kept(all.begin(), all.begin() + std::max<std::ptrdiff_t>(std::ranges::count(cut, '\n') - 1, 0));
    Log early = opened();
    EXPECT_EQ(notes_in(early), kept) << size;
    opened().append(note("new"));
    EXPECT_EQ(notes_in(early), Strings{"new"}) << size;
    kept.emplace_back("new");
    Log late = opened();
    EXPECT_EQ(notes_in(late), kept) << size;
    EXPECT_EQ(early.damaged() + late.damaged(), 0) << size;
  }
}

TEST_F(RecordLog, AFullDiskIsReportedAndLeavesNeitherHalfAFileNorHalfARecord) {
  Log::create(path, kNotes, std::vector{note("kept")});
  const std::size_t size = text().size();
  for (std::size_t room = 0; room < size; ++room) {
    const FullDisk full(room);
    EXPECT_THROW(Log::create(scratch.file("other"), kNotes, std::vector{note("kept")}), Error);
    EXPECT_THROW(Log::replace(path, kNotes, 0600, [](Log& log) { log.append(note("lost")); }), Error);
  }
  EXPECT_EQ(os::list_directory(scratch.path()), Strings{"log"});
  Log log = opened();
  for (std::size_t room = 0; room <= note("lost").dump().size(); ++room) {
    const FullDisk full(text().size() + room);
    EXPECT_THROW(log.append(note("lost")), Error);
  }
  log.append(note("later"));
  EXPECT_EQ(notes_in(log), (Strings{"kept", "later"}));
  EXPECT_EQ(log.damaged(), 0);
}

TEST_F(RecordLog, ReservedRoomIsAllocatedAndUnseen) {
  Log log = Log::create(path, kNotes);
  const std::string before = text();
  log.reserve(100000);
  EXPECT_EQ(text(), before);
  EXPECT_GE(os::file_status(path).value().st_blocks * 512, 100000);
}

TEST_F(RecordLog, DamagedLinesAreCountedAndPassedOver) {
  Log log = Log::create(path, kNotes);
  ASSERT_TRUE(log.file().write_all("{\"note\":\n[1]\n{\"note\":3}\n{}\n\xff\n"));
  log.append(note("sound"));
  EXPECT_EQ(notes_in(log), Strings{"sound"});
  EXPECT_EQ(log.damaged(), 5);
}

TEST_F(RecordLog, AnyBytesComeBack) {
  Strings all{"é", "\\u0000", std::string("\0ff", 3), "\xc3", "\xed\xa0\x80", std::string(200000, '\xfe')};
  for (int byte = 0; byte < 256; ++byte) all.push_back(sformat("a{}1", static_cast<char>(byte)));
  Log log = Log::create(path, kNotes);
  for (const std::string& one : all) log.append(note(one));
  EXPECT_EQ(notes_in(log), all);
  log.append({{"nested", {{"words", all}}}});
  Strings nested;
  log.read([&](const Record& record) { return !(nested = record.at("nested").at("words")).empty(); });
  EXPECT_EQ(nested, all);
}

TEST_F(RecordLog, AReaderWaitsForTheEndOfALineThatIsBeingWritten) {
  Log log = Log::create(path, kNotes);
  ASSERT_TRUE(log.file().write_all(R"({"note":"sl)"));
  EXPECT_EQ(notes_in(log), Strings{});
  ASSERT_TRUE(log.file().write_all("ow\"}\n"));
  EXPECT_EQ(notes_in(log), Strings{"slow"});
  EXPECT_EQ(notes_in(log), Strings{});
}

TEST_F(RecordLog, OtherFormatsAndNewerVersionsAreRefused) {
  EXPECT_FALSE(Log::open(path, kNotes, O_RDONLY));
  const auto refusal = [&](const char* why) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(why));
  };
  Log::replace(path, {kNotes.name, 3}, 0600, [](Log&) {});
  EXPECT_THAT([&] { return opened(); }, refusal("newer gpuseat"));
  Log::replace(path, {"gpuseat-other", 1}, 0600, [](Log&) {});
  EXPECT_THAT([&] { return opened(); }, refusal("is no gpuseat-notes file"));
  os::write_user_file(path, "gpuseat-notes 1\n");
  EXPECT_THAT([&] { return opened(); }, refusal("is no gpuseat-notes file"));
}

}  // namespace
}  // namespace gpuseat::test
