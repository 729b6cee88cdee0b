// `gpuseat add`: hands a task to a batch, and waits for tasks.
#include <unistd.h>

#include "batch/intake.h"
#include "cli/batch_tasks.h"
#include "cli/messages.h"
#include "ledger/ledger.h"
#include "os/files.h"
#include "sources/list_rules.h"

namespace gpuseat::cli {
namespace {

constexpr auto kAddOptions = std::to_array<config::OptionSpec>({
    {"journal", "DIR", "the batch's journal, unless its script is the caller", config::OptionSpec::kFlagOnly},
    {"wait", "", "wait for this task, or without one for all so far; the status is 1 if one failed",
     config::OptionSpec::kFlagOnly},
    {"task-mem", "SIZE", "the GPU memory that the task needs", config::OptionSpec::kFlagOnly},
    {"task-gpus", "N", "the GPUs that it needs: 0, a part such as 1/4, or whole ones",
     config::OptionSpec::kFlagOnly},
    {"task-cores", "N", "the cores that it needs", config::OptionSpec::kFlagOnly},
    {"task-ranks", "N", "run it as an MPI job of N ranks", config::OptionSpec::kFlagOnly},
    {"timeout", "TIME", "stop it after this long", config::OptionSpec::kFlagOnly},
});

sources::AddedTask task_of(const Invocation& call, const std::optional<Environment>& script) {
  sources::AddedTask task{call.operands, ".", sources::variables_to_hand_over(call.env, script),
                          sources::parse_needs(join(call.files, " "), "`gpuseat add`")};
  for (const auto& [option, need] : {std::pair("task-mem", "gpu-mem"),
                                     {"task-gpus", "gpus"},
                                     {"task-cores", "cores"},
                                     {"task-ranks", "ranks"},
                                     {"timeout", "time"}}) {
    if (const config::Setting* value = call.settings.find(option))
      sources::set_need(task.needs, need, *value);
  }
  try {
    sources::check_stays_in_seat({}, std::vector<std::string_view>(task.command.begin(), task.command.end()));
  } catch (const Error& error) {
    throw Error("the command " + error.cause(), error.remedy());
  }
  // One with a directory in its name may be made by an earlier task.
  if (const std::string& program = task.command.front();
      !contains(program, "/") && !os::find_program(program, call.env.get("PATH"))) {
    throw Error(
        sformat("cannot find the program {}", quoted(program)),
        "check PATH, or write ./ before a program in this directory; a shell's function cannot be a task",
        kStatusNotFound);
  }
  return task;
}

/// For the task with this token, or else for all that a script or anyone has added.
int wait_for_tasks(const std::string& directory, const std::string& token, bool is_script,
                   const Environment& env) {
  GivenTasks given = tasks_of_journal(directory, env);
  batch::Journal journal(given.directory, given.tasks, {.variables = given.definition.variables});
  const batch::Intake intake(given.tasks, journal);
  Ints awaited = token.empty() ? first_numbers(given.tasks.size()) : Ints{intake.feed().task_of(token)};
  std::erase_if(awaited, [&](int task) {
    return task < 0 || (token.empty() && is_script && given.tasks.is_independent(task));
  });
  const os::Stopwatch waited;
  for (auto next = awaited.begin();;) {
    const bool has_batch = journal.locks().has_batch();
    journal.catch_up();
    next =
        std::find_if(next, awaited.end(), [&](int task) { return !is_final(journal.state(task).outcome); });
    if (next == awaited.end()) break;
    if (!has_batch)
      throw Error(sformat("{} has not ended, and no batch is running it", journal.name_of(*next)),
                  "start the batch again");
    ::usleep(static_cast<useconds_t>(1e6 * std::clamp(waited.seconds() / 50, 0.01, 1.0)));
  }
  const Ints failed = filtered(awaited, [&](int task) { return is_failure(journal.state(task).outcome); });
  if (failed.empty()) return 0;
  say("warning", sformat("{} did not succeed{}; see {}", journal.name_of(failed.front()),
                         failed.size() > 1 ? sformat(", nor did {} more", failed.size() - 1) : "",
                         journal.log_path(failed.front())));
  return 1;
}

int add(const Invocation& call) {
  const bool waits = call.settings.is_on("wait");
  if (call.operands.empty() && (!waits || !call.files.empty()))
    throw Error("no program is named", "write it after --, as in `gpuseat add -- ./app 1`");
  const std::string own = call.env.get(batch::kJournalVariable);
  const std::string named = call.settings.text("journal");
  if (own.empty() && named.empty()) {
    throw Error("there is no batch to add to",
                "start this script with `gpuseat batch SCRIPT`, or name a batch's journal with --journal");
  }
  const bool is_script = !own.empty() && (named.empty() || os::real_path(named) == os::real_path(own));
  const std::string directory = is_script ? own : batch::running_or_first(named);
  const auto parent = os::process_status(::getppid());
  const batch::Feeder feeder{
      is_script ? call.env.get(batch::kScriptRunVariable)
                : sformat("{} {} {}", os::host_name(), ::getppid(), parent ? parent->id.started : 0),
      is_script};
  const std::string token = waits && !call.operands.empty() ? ledger::random_id() + ledger::random_id() : "";
  if (!call.operands.empty()) {
    const sources::AddedTask task =
        task_of(call, is_script ? std::optional(batch::script_environment(directory)) : std::nullopt);
    const bool is_taken_up = batch::feed_task(directory, task, feeder, token);
    if (!is_taken_up && is_script) throw Error("this script's batch has gone", "start it again");
    if (!is_taken_up && !waits)
      say("note", "no batch is running with this journal, so the task waits for the next");
  } else if (is_script) {
    batch::feed_barrier(directory, feeder);
  }
  return waits ? wait_for_tasks(directory, token, is_script, call.env) : 0;
}

}  // namespace

const Command& add_command() {
  static const Command command{
      "add",
      "Hand a task to a batch, from its script or from another terminal",
      "gpuseat add [OPTIONS] [gpus=N gpu-mem=SIZE cores=N ranks=N time=TIME] -- PROGRAM [ARGUMENTS]\n"
      "       gpuseat add [--journal DIR] --wait",
      kAddOptions,
      true,
      add,
      true,
      ""};
  return command;
}

}  // namespace gpuseat::cli
