// From task files, grids and tables to tasks.
#include <gmock/gmock.h>

#include "batch/task_list.h"

namespace gpuseat::test {
namespace {

using batch::Axis;
using batch::TaskList;
using testing::ElementsAre;
using testing::HasSubstr;

/// What each task's shell is given.
Strings shell_texts(const std::string& file) {
  const TaskList tasks = TaskList::from_text(file, "f");
  Strings texts;
  for (int task = 0; task < tasks.size(); ++task) texts.push_back(tasks.command(task, 1).back());
  return texts;
}

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(TaskFile, ACommandEndsWhereTheShellWouldEndIt) {
  for (const std::string command :
       {"a \\\n  b", "a &&\n b |\n c", "a 'x\ny' \"$(b \")\" '\n')\"", "if a; then\n b\nfi",
        "for i in do done; do\n a done\ndone", "a <<-'E' | b\n it's\n\tE\n",
        "case $a in\n x) b;;\n (y) c;;\nesac", "(a\n b) > c 2>&1", "{ a\n} &> c", "a ${#b} c#d $# \\' $'\\''",
        "a <<< b", "a $((1 << 2)) <(b)", "((a << 2)); b", "x=(1\n2) a"})
    EXPECT_THAT(shell_texts("first\n" + command + "  # it's so\nlast"),
                ElementsAre("first", trim(command), "last"));
}

TEST(TaskFile, AScriptsSetUpReachesTheTasksBelowIt) {
  EXPECT_THAT(
      shell_texts("#!/bin/bash\n./a\ncd x || exit\nN=2\nf() {\n ./b $N\n}\nf &\n(cd y; ./c)\nexit 0\n./d"),
      ElementsAre("./a", "cd x || exit\nN=2\nf() {\n ./b $N\n}\nf",
                  "cd x || exit\nN=2\nf() {\n ./b $N\n}\n(cd y; ./c)"));
  EXPECT_THAT(shell_texts("cd a && ./x\nN=1 ./y\nsource one.sh\n. two.sh"),
              ElementsAre("cd a && ./x", "N=1 ./y", "source one.sh", ". two.sh"));
}

TEST(TaskFile, OtherSetUpMakesAnotherTaskAndOtherNeedsDoNot) {
  const auto key = [](const char* text) { return TaskList::from_text(text, "").key(0); };
  EXPECT_NE(key("T=1\n./a"), key("T=2\n./a"));
  EXPECT_EQ(key("./a #gpuseat cores=2"), key("./a"));
}

TEST(TaskFile, SaysWhatWillNotWork) {
  for (const auto& [text, words] :
       {std::pair("#!/bin/sh\n\nfor i in 1 2; do ./a; done", "line 3 of f begins a loop"),
        {"echo don't\necho won't", "leaves a quote open"},
        {"export HIP_VISIBLE_DEVICES=1\n./a", "sets HIP_VISIBLE_DEVICES"},
        {"srun ./a", "calls srun"},
        {"mpirun --bind-to core a", "--bind-to"},
        {"D=$(date +%s)\n./a $D", "differs from task to task"},
        {"#!/bin/sh\ncd a; ./x", "will not reach later lines"},
        {"#!/bin/sh\ncp a b\n./x b", "`wait`"}})
    EXPECT_THAT(texts_of(TaskList::from_text(text, "f").warnings()), ElementsAre(HasSubstr(words)));
  for (const auto& [text, words] : {std::pair("a\necho don't\nb", "line 2 of f never ends"),
                                    {"#!/usr/bin/env python3\n", "a script for 'python3'"},
                                    {"#DISBATCH PERENGINE START a", "does not carry out"},
                                    {"#DISBATCH REPEAT x", "in place of a number"},
                                    {"#DISBATCH REPEAT 2 a $DISBATCH_TASKID_ZP", "DISBATCH_TASKID_ZP"},
                                    {"a #gpuseat gpu=1", "'gpu=1' is not a need"},
                                    {"a #gpuseat gpus=1.5", "not a number of GPUs"}})
    EXPECT_THAT(refusal_of([text = text] { TaskList::from_text(text, "f"); }), HasSubstr(words));
}

TEST(TaskFile, NeedsComeFromTheLineTheLinesAboveAndTheLauncher) {
  const TaskList tasks = TaskList::from_text(
      "# gpuseat runs these\n#GPUSEAT cores=2 time=1m\na #gpuseat gpus=1/4 cores=3\nmpiexec -np 2 b -n 9 : "
      "-n 1 c\n#gpuseat\nd",
      "", {.needs = {.gpu_mib = 512}});
  EXPECT_EQ(batch::needs_text(tasks.needs(0)), "gpus=0.25 gpu-mem=512M cores=3 time=60s");
  EXPECT_EQ(batch::needs_text(tasks.needs(1)), "gpu-mem=512M cores=2 ranks=3 time=60s");
  EXPECT_FALSE(tasks.needs(1).needs_launcher());
  EXPECT_EQ(batch::needs_text(tasks.needs(2)), "gpu-mem=512M");
}

TEST(Grid, ListsAndRanges) {
  for (const auto& [text, values] : {std::pair("a=1..3,x y, ../z", "1|2|3|x y|../z"),
                                     {"a=08..10", "08|09|10"},
                                     {"a=2..-2..2", "2|0|-2"},
                                     {"a=0..0.3..0.1", "0|0.1|0.2|0.3"},
                                     {"a=1\\,2,k=v", "1,2|k=v"}})
    EXPECT_EQ(join(batch::parse_grid(text).cells, "|"), values);
  for (const char* text : {"1,2", "=1", "a=", "a=1,,2", "a=0.1..0.5", "a=1..2..0", "a=1..99999999999"})
    EXPECT_THAT(refusal_of([&] { batch::parse_grid(text); }), HasSubstr("--grid '"));
}

TEST(Table, AsSpreadsheetsSaveIt) {
  for (const char* text :
       {"T,note\n300,\"a, \"\"b\"\"\"\n310,\n", "Runs of May;\n;\nT;note\n300;\"a, \"\"b\"\"\"\n\n;\n310",
        "sep=\t\n\tT \tnote\t\n\t300\t\"a, \"\"b\"\"\"\t\n\t310\t\t\n",
        "T, note\r300, \"a, \"\"b\"\"\"\rT, note\r310,\r"}) {
    const Axis table = batch::parse_table(text, "t", {"T"});
    EXPECT_THAT(table.names, ElementsAre("T", "note")) << text;
    EXPECT_THAT(table.cells, ElementsAre("300", "a, \"b\"", "310", "")) << text;
  }
  for (const auto& [text, words] : {std::pair("T,x\n1,2,3\n", "row 2 of t has more cells"),
                                    {"x,T\n1,2\n\n3,\n", "row 4 of t has no value for 'T'"},
                                    {"T,T\n1,2", "two columns"},
                                    {"T\n", "no rows"},
                                    {"", "no rows"},
                                    {"T\n\"1\n2\n", "never closed"}})
    EXPECT_THAT(refusal_of([text = text] { batch::parse_table(text, "t", {"T"}); }), HasSubstr(words));
}

TEST(Table, WarnsOfWhatASpreadsheetMayHaveAdded) {
  EXPECT_THAT(texts_of(batch::parse_table("a;T\nx;0,5\nTotal;0,5\n", "t", {"T"}).warnings),
              ElementsAre(HasSubstr("row 2 of t has '0,5'"), HasSubstr("row 3 of t looks like a sum")));
}

TEST(Campaign, PlaceholdersAreFilledInOnePass) {
  const TaskList tasks =
      TaskList::from_template({"app", "{}/in", "{name}-{base}-{id}", "{t}${T}{{T}}{a,b}"},
                              {{Axis::kInputs, {""}, {"runs/{id}.x/", "-a"}}, batch::parse_grid("T={},2")});
  EXPECT_THAT(tasks.command(0, 7), ElementsAre("app", "runs/{id}.x//in", "{id}-{id}.x-7", "{}${T}{T}{a,b}"));
  EXPECT_THAT(tasks.command(3, 8), ElementsAre("app", "./-a/in", "-a--a-8", "2${T}{T}{a,b}"));
}

TEST(Campaign, ATaskKeepsItsKeyWhateverChangesAroundIt) {
  const Strings command{"app", "{T}", "{seed}"};
  const TaskList before =
      TaskList::from_template(command, {batch::parse_grid("T=300,310"), batch::parse_grid("seed=1..2")});
  const TaskList after = TaskList::from_template(
      command,
      {batch::parse_grid("seed=2,3"), batch::parse_table("cores,t,note\n1,290,\n4,310,x\n", "", {"T"})});
  EXPECT_EQ(after.find(before.key(3)), 1);
  EXPECT_EQ(after.find(before.key(1)), -1);
}

TEST(Campaign, ColumnsStateNeedsUnlessTheyAreThePrograms) {
  const auto needs = [](const Strings& command) {
    return TaskList::from_template(command,
                                   {batch::parse_table("n,GPU_mem,ranks,time\n3,1G,2,10s\n", "", {})})
        .needs(0);
  };
  EXPECT_EQ(batch::needs_text(needs({"app", "{n}"})), "gpu-mem=1G ranks=2 time=10s");
  EXPECT_TRUE(needs({"app"}).needs_launcher());
  EXPECT_FALSE(needs({"app", "{ranks}"}).needs_launcher() || needs({"app", "{time}"}).seconds);
  EXPECT_EQ(
      TaskList::from_template({"mpirun", "-n", "{n}", "app"}, {batch::parse_grid("n=3")}).needs(0).ranks, 3);
}

}  // namespace
}  // namespace gpuseat::test
