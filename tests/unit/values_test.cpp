// Lists, sizes, times and words.
#include <gmock/gmock.h>

#include "base/pattern.h"
#include "catalog/launchers.h"
#include "config/settings.h"
#include "report/table.h"
#include "scheduler/slurm_record.h"
#include "support/nodes.h"

namespace gpuseat::test {
namespace {

config::Setting value(const std::string& text) { return {{text}, "--option"}; }

TEST(Text, AKeyIsTheWholeFirstWordOfItsLine) {
  const std::string status = "Name:\tUid: 0\nfile_mapped 1\nfile 2\nGroups:\nUid:\t1000\t1001\n";
  EXPECT_EQ(word_after(status, "Uid:"), "1000");
  EXPECT_EQ(word_after(status, "file"), "2");
  EXPECT_EQ(word_after(status, "Groups:"), "");
  EXPECT_EQ(word_after(status, "Gid:"), "");
}

TEST(IdSet, ReadsAndWritesTheKernelsLists) {
  EXPECT_EQ(cpus("8, 0-3,2,63-65").list(), "0-3,8,63-65");
  EXPECT_EQ(cpus("0,64").hex(), "0x10000000000000001");
  EXPECT_EQ(IdSet::from_hex("0x10000000000000001"), cpus("0,64"));
  EXPECT_EQ((cpus("0-70") - cpus("3-70")), cpus("0-2"));
  for (const char* bad : {"abc", "3-1", "-1", "1-", "1,,2", "1-2-3", "16384", "0-99999999999"}) {
    EXPECT_FALSE(IdSet::from_list(bad)) << bad;
  }
}

TEST(Setting, Sizes) {
  EXPECT_EQ(value("4G").as_mebibytes(), 4096);
  EXPECT_EQ(value("512 MiB").as_mebibytes(), 512);
  EXPECT_EQ(value("1.5gb").as_mebibytes(), 1536);
  for (const char* bad : {"", "4", "G", "0G", "-1G", "4X", "4GG", "1e30G", "4 "}) {
    EXPECT_THROW(static_cast<void>(value(bad).as_mebibytes()), Error) << bad;
  }
}

TEST(Setting, Times) {
  EXPECT_EQ(value("1h30m").as_seconds(), 5400);
  EXPECT_EQ(value("2D").as_seconds(), 172800);
  EXPECT_EQ(value("01:02:03").as_seconds(), 3723);
  EXPECT_EQ(value("1-00:00:01").as_seconds(), 86401);
  for (const char* bad : {"", "90", "1:30", "0s", "-1h", "1:61:00", "soon", "400d", ":"}) {
    EXPECT_THROW(static_cast<void>(value(bad).as_seconds()), Error) << bad;
  }
}

TEST(SlurmCounts, AreExpanded) {
  EXPECT_EQ(scheduler::slurm_counts("4,2(x3),1"), (Ints{4, 2, 2, 2, 1}));
  for (const char* bad : {"50,-8,5", "x", "2(x", "2(x0)", "2(x2000000000)"})
    EXPECT_EQ(scheduler::slurm_counts(bad), Ints()) << bad;
}

TEST(Text, IsAsWideAsATerminalShowsIt) {
  EXPECT_EQ(report::aligned({{"NAME", "N"}, {"水分子", "1"}, {"e\u0301", "2"}}),
            "NAME    N\n水分子  1\ne\u0301       2\n");
  EXPECT_EQ(report::fitted("水分子", 5), "水分 ");
}

TEST(Placeholders, AreFilledInOnce) {
  EXPECT_EQ(filled_in("{a} {b} ${a} {{a}} {c}", {{"a", "{b}"}, {"b", "2"}}), "{b} 2 ${a} {a} {c}");
}

TEST(Placeholders, ALauncherWithoutOneGetsTheRanksAtItsEnd) {
  EXPECT_EQ(catalog::launcher_line("srun --ntasks={ranks} -u", 4), words("srun --ntasks=4 -u"));
  EXPECT_EQ(catalog::launcher_line("mpiexec", 4), words("mpiexec -n 4"));
}

TEST(Text, StaysTextInShellsAndMessages) {
  EXPECT_EQ(shell_word("./app"), "./app");
  EXPECT_EQ(shell_word(""), "''");
  EXPECT_EQ(shell_word("it's $(x)"), "'it'\\''s $(x)'");
  EXPECT_EQ(quoted("a\n\x1b"), "'a\\x0a\\x1b'");
  EXPECT_EQ(digest("a"), "af63dc4c8601ec8c");
}

}  // namespace
}  // namespace gpuseat::test
