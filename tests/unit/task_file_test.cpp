// What a task file may have, and what each task's shell is given.
#include <gmock/gmock.h>

#include "batch/shortage.h"
#include "sources/task_list.h"
#include "support/refusal.h"

namespace gpuseat::test {
namespace {

using sources::TaskList;
using testing::ElementsAre;
using testing::HasSubstr;

TaskList list_of(const std::string& text) {
  return TaskList::from_text(text, "f",
                             {.env = Environment::from_block(std::string_view("HOME=/h\0PATH=/bin\0", 18))});
}

Strings shell_texts(const std::string& file) {
  const TaskList tasks = list_of(file);
  Strings texts;
  for (int task = 0; task < tasks.size(); ++task) texts.push_back(tasks.command(task, 1).back());
  return texts;
}

std::string verdict_on(const std::string& text) {
  return refusal_of([&] {
    const TaskList tasks = list_of(text);
    if (tasks.file().refusal) throw Error(*tasks.file().refusal);
    if (!tasks.file().exits.empty()) throw Error(tasks.file().exits.front().second);
  });
}

TEST(TaskFile, ACommandEndsWhereTheShellWouldEndIt) {
  for (const std::string command :
       {"a \\\n  b", "a &&\n b |\n c", "a 'x\ny' \"$(b \")\" '\n')\"", "if a; then\n b\nfi",
        "for i in do done; do\n a done\ndone", "a <<-'E' | b\n it's\n\tE\n", "a <<E\n$(b) `c`\nE\n",
        "case $a in\n x) b;;\n (y|z) c;;\nesac", "(a\n b) > c 2>&1", "{ a\n} &> c",
        "a ${#b} c#d $# \\' $'\\''", "a <<< b", "a $((1 << 2)) <(b)", "((a << 2)); b", "x=(1\n2) a",
        "[[ a < b && (c) ]] && d", "for ((i = 0; i < 2; i++)); do a; done",
        "a $(case x in x) b;; esac) ${c:-{\\}}", "! time a |& b"})
    EXPECT_THAT(shell_texts("first\n" + command + "  # it's so\nlast"),
                ElementsAre("first", trim(command), "last"));
}

TEST(TaskFile, SetUpReachesTheTasksBelowIt) {
  EXPECT_THAT(shell_texts("./a\ncd x || exit\nN=2\nf() {\n ./b $N\n}\nf &\n(cd y; ./c)\nexit 0"),
              ElementsAre("./a", "cd -- x\nN=2\nf() {\n ./b $N\n}\nf",
                          "cd -- x\nN=2\nf() {\n ./b $N\n}\n(cd y; ./c)"));
}

TEST(TaskFile, SetUpThatNoLongerMattersIsLeftOut) {
  for (const std::string lines :
       {"export S=#\n./a", "S=#\nexport O=out$S\n./a", "cd r#\n./a\ncd ..", "cd r#\n./a\ncd -",
        "cd ../r#\n./a", "cd $HOME/r#\n./a", "f() { ./b x#; }\nf", "export S=#\nsource e.sh\n./a",
        "cd r#\nmodule load m\n./a\ncd ..", "cd r#\n. ~/e.sh\nexport O=$PWD\n./a\ncd .."}) {
    std::string text;
    for (int turn = 0; turn < 2000; ++turn) text += replaced(lines, "#", std::to_string(turn)) + "\n";
    if (contains(lines, "$PWD")) {
      EXPECT_THAT(verdict_on(text), HasSubstr("too many set-up lines"));
      continue;
    }
    const std::string last = shell_texts(text).back();
    EXPECT_THAT(last, HasSubstr("1999"));
    EXPECT_LT(last.size(), 100) << last;
  }
}

TEST(TaskFile, OrdinaryListsAreWelcome) {
  for (const char* text :
       {"export PYTHONPATH=$PYTHONPATH:.\n./a",
        "cd run1 && ./a\ncd run2 && ./a\nwait\n./merge",
        "cd run1 && ./a\n./b",
        "cd a; ./x; cd ..\nwait\n./y",
        "module load x; source e.sh; ./a $FROM_E\n./b",
        "T=1 ./a\nT=2 ./a",
        "T=1; ./a $T\nT=2; ./a $T",
        "for i in 1 2; do ./a $i; done\n./b",
        "./a ${X:-1} $GPUSEAT_TASK_ID $HOME $RANDOM '$1'",
        "source e.sh\n./a $FROM_E",
        "f() { local n=$1; shift; ./a $n \"$@\"; }\nf 1\nf 2",
        "test -e o && exit 0; ./a\n./b",
        "./a; echo $? > rc\n./b",
        "./a; exit 3\n./b",
        "(trap 'rm t' EXIT; ./a || exit 1)\n./b",
        "./a &\n./b &\nwait",
        "#!/bin/bash\nset -eu\ncd \"$(dirname \"$0\")\"\nmkdir -p o\n./a &\n./b &\nwait\n./merge\nexit 0",
        "eval \"$(conda shell.bash hook)\"\nconda activate md\n./a",
        "ulimit -s unlimited\nmodule load a 2> /dev/null\n./a",
        "CUDA_VISIBLE_DEVICES= ./plot",
        "APPTAINERENV_CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES ./a",
        "while read -r x; do ./a $x; done < list",
        "./a --out $(date +%s) 2>&1 | tee log",
        "A=(1 2)\n./a ${A[1]}"})
    EXPECT_EQ(verdict_on(text), "accepted") << text;
}

TEST(TaskFile, RefusesWhatLeansOnTheShell) {
  for (const auto& [text, words] :
       {std::pair("trap 'rm x' EXIT\n./a", "line 1 of f sets a trap"),
        {"trap 'rm x' EXIT; ./a\n./b", "sets a trap"},
        {"./a\nexit 0\n./b", "line 2 of f has 'exit 0'"},
        {"exit 1\n./b", "has `exit`"},
        {"if [ -e r ]; then exit 1; fi\n./b", "has 'exit 1'"},
        {"./a || exit\n./b", "has 'exit'"},
        {"exec ./a\n./b", "has 'exec ./a'"},
        {"exec > log\n./b", "has 'exec > log'"},
        {"n=0\nn=$((n + 1))\n./a $n", "line 2 of f counts with n"},
        {"n=0\n./a $((n++))", "counts with n"},
        {"n=0\n((n++))\n./a $n", "counts with"},
        {"read T <<< 1\n./a $T", "line 1 of f has 'read T <<< 1'"},
        {"pick() { T=$1; }\npick 3\n./a $T", "line 2 of f has 'T=$1'"},
        {"T=1; ./a\n./b $T", "uses $T, which the task on line 1 sets"},
        {"for i in 1; do ./a; done\n./b $i", "uses $i, which the task on line 1 sets"},
        {"T=1; ./a\nT+=2\n./b $T", "line 2 of f uses $T"},
        {"./a &\nkill $!", "uses $!"},
        {"./a > out.$$", "uses $$"},
        {"./a ${1:-x}", "uses $1"},
        {"./a \"$@\"", "uses $@"},
        {"./a\necho $? > rc", "of the line above"},
        {"./a --seed=$LAUNCHER_JID", "uses $LAUNCHER_JID, which is not set"},
        {"./a $((JID + 1))", "uses $JID"},
        {"./a <<E\n$JID\nE", "uses $JID"},
        {"f() { ./a > $JID; }\nf", "line 2 of f uses $JID"},
        {"cd $WORK\n./a", "uses $WORK"},
        {"mkdir s && cd s\n./a", "has 'cd s'"},
        {"if test -d s; then cd s; ./a; fi\n./b", "has 'cd s'"},
        {"[ -e e.sh ] && source e.sh\n./a", "mixes set-up"},
        {"cd s && echo there\n./a", "would not get the 'cd s' of line 1"},
        {"cd s && ./a\nwait\n./b", "line 3 of f would not get"},
        {"cd s && ./a\nrm *.dat", "would not get"},
        {"E=$(./a)\n./b $E", "runs './a' to get a value"},
        {"D=`date`\n./b $D", "runs 'date'"},
        {"S=$RANDOM\n./a $S", "differ from task to task"},
        {"module list > m\n./a", "no output to a file"},
        {"./a & sleep 1", "has & before its end"},
        {"(./a &)", "has & before its end"},
        {"for i in 1 2; do ./a & done", "use --grid"},
        {"./a &\nwait; ./b", "a bare `wait`"},
        {"./a\nsource two.sh", "write `bash FILE`"},
        {"#!/bin/sh\n./a\n./b", "line 2 of f would end before the next line begins"},
        {"#!/bin/sh\n./a &\n./b\n./c &", "line 3 of f would end before"},
        {"#!/bin/sh\n./a\nwait\n./b", "line 2 of f would end before"},
        {"set -ex\n./a\n./b", "as `set -e` promises"},
        {"export HIP_VISIBLE_DEVICES=1\n./a", "changes HIP_VISIBLE_DEVICES"},
        {"env CUDA_VISIBLE_DEVICES=1 ./a", "changes CUDA_VISIBLE_DEVICES"},
        {"unset CUDA_VISIBLE_DEVICES\n./a", "changes CUDA_VISIBLE_DEVICES"},
        {"cd a && srun ./a", "calls srun"},
        {"a\necho don't\nb", "line 2 of f never ends"},
        {"echo don't\necho won't", "line 1 of f never ends"},
        {"./a (1)", "not one that a shell can read"},
        {"#!/usr/bin/env python3\n", "a script for 'python3'"},
        {"#DISBATCH PERENGINE START a", "does not carry out"},
        {"#DISBATCH REPEAT x", "in place of a number"},
        {"#DISBATCH REPEAT 2 a $DISBATCH_TASKID_ZP", "DISBATCH_TASKID_ZP"},
        {"a #gpuseat gpu=1", "'gpu=1' is not a need"},
        {"a #gpuseat gpus=1.5", "not a number of GPUs"}})
    EXPECT_THAT(verdict_on(text), HasSubstr(words)) << text;
  EXPECT_THAT(verdict_on(std::string(100000, '(')), HasSubstr("line 1 of f"));
}

TEST(TaskFile, WarnsOfWhatMayBeSlow) {
  for (const auto& [text, words] : {std::pair("\nfor i in 1 2; do\n ./a\ndone", "line 2 of f begins a loop"),
                                    {"mpirun --bind-to core a", "--bind-to"}})
    EXPECT_THAT(texts_of(list_of(text).warnings()), ElementsAre(HasSubstr(words)));
}

TEST(TaskFile, KnowsWhereALineSendsItsOutput) {
  EXPECT_THAT(list_of("cd a\ncd b && ./x > o 2> 'e 1' 3>> all 4>&1 > /dev/null").output_files(0),
              ElementsAre("a/b/o", "a/b/e 1"));
}

TEST(Shortage, OnlyTheGpusMemoryCounts) {
  for (const char* text : {"torch.OutOfMemoryError: CUDA out of memory.",
                           "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating",
                           "OOM when allocating tensor by allocator GPU_0_bfc",
                           "Kokkos ERROR: Cuda memory space failed to allocate 2 GiB",
                           "ERROR: Insufficient memory on accelerator",
                           "RESOURCE_EXHAUSTED: Out of memory while trying to allocate", "HIP out of memory",
                           "CUBLAS_STATUS_ALLOC_FAILED", "No available memory for the cache blocks."}) {
    EXPECT_EQ(batch::complaint_in(text).shortage, batch::Shortage::kMemory) << text;
    EXPECT_TRUE(batch::complaint_in(sformat("step 1\n{}\n\n", text)).gave_up) << text;
    EXPECT_FALSE(batch::complaint_in(sformat("{}\ntrying with half", text)).gave_up) << text;
  }
  EXPECT_TRUE(batch::complaint_in("| WARNING: ran out of memory, skipping batch\nfinished").gave_up);
  for (const char* text : {"using GPU 0\njava.lang.OutOfMemoryError: Java heap space", "Out of memory!",
                           "cudaMallocHost failed: out of memory",
                           "OOM when allocating tensor on /device:CPU:0 by allocator cpu",
                           "Kokkos ERROR: HostSpace memory space failed to allocate",
                           "slurmstepd: error: gpu07: task 0: Out Of Memory (oom-kill event)",
                           "srun: error: gpu07: task 0: Out Of Memory"})
    EXPECT_EQ(batch::complaint_in(text).shortage, batch::Shortage::kNone) << text;
}

}  // namespace
}  // namespace gpuseat::test
