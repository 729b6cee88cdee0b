// From task files, grids and tables to tasks.
#include <gmock/gmock.h>

#include "sources/task_list.h"
#include "support/refusal.h"

namespace gpuseat::test {
namespace {

using sources::Axis;
using sources::TaskList;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(TaskFile, OtherSetUpMakesAnotherTaskAndOtherNeedsDoNot) {
  const auto key = [](const char* text) { return TaskList::from_text(text, "").key(0); };
  EXPECT_NE(key("T=1\n./a"), key("T=2\n./a"));
  EXPECT_EQ(key("./a #gpuseat cores=2"), key("./a"));
}

TEST(TaskFile, NeedsComeFromTheLineTheLinesAboveAndTheLauncher) {
  const TaskList tasks = TaskList::from_text(
      "# gpuseat runs these\n#GPUSEAT cores=2 time=1m\na #gpuseat gpus=1/4 cores=3\nmpiexec -np 2 b -n 9 : "
      "-n 1 c\n#gpuseat\nd",
      "", {.needs = {.gpu_mib = 512}});
  EXPECT_EQ(sources::needs_text(tasks.needs(0)), "gpus=0.25 gpu-mem=512M cores=3 time=60s");
  EXPECT_EQ(sources::needs_text(tasks.needs(1)), "gpu-mem=512M cores=2 ranks=3 time=60s");
  EXPECT_FALSE(tasks.needs(1).needs_launcher());
  EXPECT_EQ(sources::needs_text(tasks.needs(2)), "gpu-mem=512M");
}

TEST(Grid, ListsAndRanges) {
  for (const auto& [text, values] : {std::pair("a=1..3,x y, ../z", "1|2|3|x y|../z"),
                                     {"a=08..10", "08|09|10"},
                                     {"a=2..-2..2", "2|0|-2"},
                                     {"a=0..0.3..0.1", "0|0.1|0.2|0.3"},
                                     {"a=1\\,2,k=v", "1,2|k=v"}})
    EXPECT_EQ(join(sources::parse_grid(text).cells, "|"), values);
  for (const char* text : {"1,2", "=1", "a=", "a=1,,2", "a=0.1..0.5", "a=1..2..0", "a=1..99999999999"})
    EXPECT_THAT(refusal_of([&] { sources::parse_grid(text); }), HasSubstr("--grid '"));
}

TEST(Table, AsSpreadsheetsSaveIt) {
  for (const char* text :
       {"T,note\n300,\"a, \"\"b\"\"\"\n310,\n", "Runs of May;\n;\nT;note\n300;\"a, \"\"b\"\"\"\n\n;\n310",
        "sep=\t\n\tT \tnote\t\n\t300\t\"a, \"\"b\"\"\"\t\n\t310\t\t\n",
        "T, note\r300, \"a, \"\"b\"\"\"\rT, note\r310,\r"}) {
    const Axis table = sources::parse_table(text, "t", {"T"});
    EXPECT_THAT(table.names, ElementsAre("T", "note")) << text;
    EXPECT_THAT(table.cells, ElementsAre("300", "a, \"b\"", "310", "")) << text;
  }
  for (const auto& [text, words] :
       {std::pair("T,x\n1,2,3\n", "row 2 of t has more cells"),
        {"x,T\n1,2\n\n3,\n", "row 4 of t has no value for 'T'"},
        {"T,T\n1,2", "two columns"},
        {"T\n", "no rows"},
        {"T,n\n1,\"best\" so far\n2,x\n3,\"a, b\"\n", "line 2 of t has text after a closing quote"},
        {"n,m,T\n\"a\" b,\"c\",1\n", "text after a closing quote"},
        {"T,n\n1,\"5 inch\n2,x\n3,7\"\n", "row 2 of t has a cell of several lines"},
        {"T\n1\nT\n2\n", "row 3 of t may be a task or the header again"},
        {"T\n# 1\n2\n", "may be a task or a comment"},
        {"T,n\n# 1,a\n2,b\n", "may be a task or a comment"},
        {"1,a\n2,b\nT,n\n3,c\n", "row 1 of t may be the header or a task"},
        {"", "no rows"},
        {"T\n\"1\n2\n", "never closed"}})
    EXPECT_THAT(refusal_of([text = text] { sources::parse_table(text, "t", {"T"}); }), HasSubstr(words));
}

TEST(Table, KeepsRowsWithQuotesOrNamesOfColumnsInThem) {
  for (const auto& [text, cells] : {std::pair(",T,n\n0,a,1\n1,T,n\n2,b,3\n", "a|1|T|n|b|3"),
                                    {"T,n\n5\" disk,a \"b\" c\n7\",d\n", "5\" disk|a \"b\" c|7\"|d"},
                                    {"T,n\n1,\"two\nlines\"\n# a comment\n#2,\n", "1|two\nlines|#2|"},
                                    {"T\n1\n\"\"\n\n2\n", "1||2"}})
    EXPECT_EQ(join(sources::parse_table(text, "t", {"T"}).cells, "|"), cells);
  EXPECT_EQ(sources::parse_table(",a,b\n0,1,2\n1,3,4\n", "t", {}).rows(), 2);
}

TEST(Campaign, RefusesWhatWouldGiveTwoTasksOneFile) {
  const auto refusal = [](const std::string& command, const sources::TaskStyle& style = {}) {
    return refusal_of([&] {
      TaskList::from_template(words(command), {{Axis::kInputs, {""}, {"a/md.tpr", "b/md.tpr"}}}, style);
    });
  };
  for (const char* command : {"app {} {name}.out", "app {} out/{base}"})
    EXPECT_THAT(refusal(command), HasSubstr("have the same"));
  EXPECT_THAT(refusal("app ../{name}", {.workdir = "{id}"}), HasSubstr("have the same"));
  for (const char* command : {"app {stem}", "app {/.}.out", "app {name:s}", "awk {print}"})
    EXPECT_THAT(refusal(command), HasSubstr("is not a placeholder"));
  for (const char* command : {"app {name}-{id}", "awk {{print}}", "app {{/.}} a{2} {a,b}"})
    EXPECT_EQ(refusal(command), "accepted");
  EXPECT_EQ(refusal("app {name}", {.workdir = "{id}"}), "accepted");
  EXPECT_EQ(refusal("app {name}", {.may_share_files = true}), "accepted");
  EXPECT_THAT(refusal_of([] {
                TaskList::from_template({"sh", "-c", "app ${T}"}, {sources::parse_grid("T=1,2")});
              }),
              HasSubstr("without the $"));
}

TEST(Table, WarnsOfWhatASpreadsheetMayHaveAdded) {
  EXPECT_THAT(texts_of(sources::parse_table("a;T\nx;0,5\nTotal;0,5\n", "t", {"T"}).warnings),
              ElementsAre(HasSubstr("row 2 of t has '0,5'"), HasSubstr("row 3 of t looks like a sum")));
}

TEST(Campaign, PlaceholdersAreFilledInOnePass) {
  const TaskList tasks =
      TaskList::from_template({"app", "{}/in", "{name}-{base}-{id}", "{t}${T}{{T}}{a,b}"},
                              {{Axis::kInputs, {""}, {"runs/{id}.x/", "-a"}}, sources::parse_grid("T={},2")});
  EXPECT_THAT(tasks.command(0, 7), ElementsAre("app", "runs/{id}.x//in", "{id}-{id}.x-7", "{}${T}{T}{a,b}"));
  EXPECT_THAT(tasks.command(3, 8), ElementsAre("app", "./-a/in", "-a--a-8", "2${T}{T}{a,b}"));
}

TEST(Campaign, ATaskKeepsItsKeyWhateverChangesAroundIt) {
  const Strings command{"app", "{T}", "{seed}"};
  const TaskList before =
      TaskList::from_template(command, {sources::parse_grid("T=300,310"), sources::parse_grid("seed=1..2")});
  const TaskList after = TaskList::from_template(
      command,
      {sources::parse_grid("seed=2,3"), sources::parse_table("cores,t,note\n1,290,\n4,310,x\n", "", {"T"})});
  EXPECT_EQ(after.find(before.key(3)), 1);
  EXPECT_EQ(after.find(before.key(1)), -1);
}

TEST(Campaign, ColumnsStateNeedsUnlessTheyAreThePrograms) {
  const auto needs = [](const Strings& command) {
    return TaskList::from_template(command,
                                   {sources::parse_table("n,GPU_mem,ranks,time\n3,1G,2,10s\n", "", {})})
        .needs(0);
  };
  EXPECT_EQ(sources::needs_text(needs({"app", "{n}"})), "gpu-mem=1G ranks=2 time=10s");
  EXPECT_TRUE(needs({"app"}).needs_launcher());
  EXPECT_FALSE(needs({"app", "{ranks}"}).needs_launcher() || needs({"app", "{time}"}).seconds);
  EXPECT_EQ(
      TaskList::from_template({"mpirun", "-n", "{n}", "app"}, {sources::parse_grid("n=3")}).needs(0).ranks,
      3);
}

}  // namespace
}  // namespace gpuseat::test
