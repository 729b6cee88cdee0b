#include "batch/task_program.h"

#include "batch/journal_place.h"
#include "os/files.h"
#include "sources/mpi.h"

namespace gpuseat::batch {
namespace {

void check_directories(const Journal& journal) {
  const sources::Campaign& campaign = journal.tasks().campaign();
  const std::string remedy = sformat("add {{id}} {}to --workdir, or pass --shared-workdir if that is meant",
                                     campaign.has_inputs() ? "or {base} " : "or another placeholder ");
  std::vector<std::pair<std::uint64_t, int>> owners;
  owners.reserve(journal.tasks().size());
  for (int task = 0; task < journal.tasks().size(); ++task) {
    if (journal.tasks().added(task)) continue;
    owners.emplace_back(directory_hash(journal.directory_of(task)), task);
    if (journal.state(task).attempts > 0 || !journal.is_directory_of_removed_task(owners.back().first) ||
        !os::exists(journal.directory_of(task)))
      continue;
    throw Error(sformat("{} would run in {}, which has the results of a task that is no longer listed",
                        journal.name_of(task), quoted(journal.directory_of(task))),
                "move that directory away, " + remedy);
  }
  std::ranges::sort(owners);
  for (std::size_t at = 1; at < owners.size(); ++at) {
    const int one = owners[at - 1].second;
    const int other = owners[at].second;
    if (owners[at - 1].first != owners[at].first ||
        (is_final(journal.state(one).outcome) && is_final(journal.state(other).outcome)))
      continue;
    throw Error(sformat("{} and {} would both run in {}", journal.name_of(one), journal.name_of(other),
                        quoted(journal.directory_of(one))),
                remedy);
  }
}

Strings with_launcher(const Needs& needs, const BatchOptions& options, const Strings& command) {
  return needs.needs_launcher()
             ? sources::under_launcher(options.launcher, *needs.ranks, options.rank_flags, command)
             : command;
}

}  // namespace

void check_lines(const Journal& journal) {
  const sources::TaskFile& file = journal.tasks().file();
  if (file.refusal) throw Error(*file.refusal);
  for (const auto& [task, refusal] : file.exits) {
    if (journal.state(task).attempts == 0) throw Error(refusal);
  }
}

void check_tasks(const Journal& journal, const BatchOptions& options, const Environment& env) {
  check_lines(journal);
  const TaskList& tasks = journal.tasks();
  if (tasks.campaign().directories_may_meet() && !options.shared_workdir) check_directories(journal);
  const std::string launcher = words(options.launcher).front();
  if (!tasks.has_needs() ||
      (contains(launcher, "/") ? os::exists(launcher)
                               : os::find_program(launcher, env.get("PATH")).has_value()))
    return;
  for (int task = 0; task < tasks.size(); ++task) {
    if (is_final(journal.state(task).outcome) || !tasks.needs(task).needs_launcher()) continue;
    throw Error(
        sformat("{} has several ranks, and {} is not on PATH", journal.name_of(task), quoted(launcher)),
        "load your MPI's module, or name its launcher with --task-launcher");
  }
}

Strings task_command(const Journal& journal, int task, const BatchOptions& options) {
  return with_launcher(journal.tasks().needs(task), options,
                       journal.tasks().command(task, journal.state(task).id));
}

void prepare_task(const Journal& journal, int task, const BatchOptions& options, exec::Program& program) {
  program.directory = journal.directory_of(task);
  const bool elsewhere = !program.directory.empty();
  if (elsewhere && !journal.tasks().added(task)) make_task_directory(journal.directory(), program.directory);
  const Needs needs = journal.tasks().needs(task);
  sources::keep_launchers_in_seat(program.env, options.kept_variables);
  // They chose among all of the node, and the ranks would look for the same in the task's part of it.
  for (const std::string& option :
       words(needs.needs_launcher() ? "gpus exclude-gpus gpus-per-rank cpus cores-per-rank profile" : ""))
    program.env.apply({{config::variable_name(option), std::nullopt}});
  if (needs.needs_launcher() && !options.rank_variables.empty())
    program.env.set(config::variable_name("env"), options.rank_variables);
  program.env.set("GPUSEAT_TASK_ID", std::to_string(journal.state(task).id));
  if (const sources::Campaign& campaign = journal.tasks().campaign();
      campaign.has_inputs() && !journal.tasks().added(task))
    program.env.set("GPUSEAT_TASK_INPUT", campaign.input_argument(task, elsewhere));
  program.command = with_launcher(needs, options,
                                  journal.tasks().private_command(task, journal.state(task).id, program.env));
}

}  // namespace gpuseat::batch
