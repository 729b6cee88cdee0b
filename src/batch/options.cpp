#include "batch/options.h"

#include <array>

#include "config/options.h"
#include "config/variables.h"
#include "exec/on_end.h"

namespace gpuseat::batch {
namespace {

using enum config::OptionSpec::Reach;

constexpr auto kOptions = std::to_array<config::OptionSpec>({
    {"each", "PATTERN", "run the program for each file that matches; {} is the file; may be repeated",
     kRepeatedFlag},
    {"grid", "NAME=VALUES",
     "run it for each value, such as T=300,310 or seed=1..8; {NAME} is the value; may be repeated",
     kRepeatedFlag},
    {"table", "FILE", "run it for each row of a CSV file; {COLUMN} is the row's value", kRepeatedFlag},
    {"script", "", "run FILE as a script that calls `gpuseat add`, though its text does not show that",
     kFlagOnly},
    {"shell", "PROGRAM", "the shell for a task file's lines (default: bash, else sh)", kFlagOnly},
    {"dry-run", "", "print the tasks, and run nothing", kFlagOnly},
    {"slots", "N|auto", "tasks at once on this node", kNotInFiles},
    {"per-gpu", "N|auto", "tasks at work on each GPU (default: it finds the best number)", kNotInFiles},
    {"save", "NAME", "save the way of sharing that it finds best, for use with --profile NAME", kFlagOnly},
    {"task-mem", "SIZE", "the GPU memory that each task needs, which says how many fit", kNotInFiles},
    {"task-gpus", "N", "the GPUs that a task needs: 0, a part such as 1/4, or whole ones", kFlagOnly},
    {"task-cores", "N", "the cores that a task needs", kFlagOnly},
    {"task-ranks", "N", "run each task as an MPI job of N ranks", kFlagOnly},
    {"task-launcher", "COMMAND", "what starts a task's ranks (default: 'mpirun -n {ranks}')", kFlagOnly},
    {"workdir", "TEMPLATE", "each task's directory, with placeholders such as {id} in it", kFlagOnly},
    {"shared-workdir", "", "allow several tasks to get the same directory or {name}", kFlagOnly},
    {"tag", "", "also print the tasks' output, with the task before each line", kFlagOnly},
    {"retries", "N", "run a task that fails up to N more times", kFlagOnly},
    {"timeout", "TIME", "stop each task that takes longer than this", kFlagOnly},
    {"halt", "", "start no more tasks once one has failed", kFlagOnly},
    exec::kOnEndOption,
    {"time-limit", "TIME", "end the whole batch within this time (default: the job's)", kFlagOnly},
    {"journal", "DIR", "for the journal and the logs (default: FILE.gpuseat)", kFlagOnly},
    {"join", "", "work together with other batches on this journal, as the jobs of an array do", kFlagOnly},
    {"retry-failed", "", "run again the tasks that failed before", kFlagOnly},
    {"fresh", "", "set the journal aside, and run every task", kFlagOnly},
    {"status", "", "say how far the batch is, and run nothing", kFlagOnly},
    {"cancel", "IDS", "cancel these tasks, such as 3,7-9, also in a running batch", kFlagOnly},
    {"first", "IDS", "move these tasks to the front, also in a running batch", kFlagOnly},
    {"count", "left|done|failed|running", "print the number of these tasks, and run nothing", kFlagOnly},
    {"unfinished-status", "N", "the exit status while tasks are left to run (default 1)", kFlagOnly},
    {"metric", "REGEX|PRESET",
     "add a figure from each task's log to the results, such as 'loss: (\\S+)' or gromacs; may be repeated",
     kRepeatedFlag},
    {"json", "", "print every task's result as JSON", kFlagOnly},
    {"csv", "", "print every task's result as CSV", kFlagOnly},
    config::kReportOption,
    config::kReportIntervalOption,
});

}  // namespace

config::OptionSpecs batch_options() { return kOptions; }

BatchOptions read_batch_options(const config::Settings& settings) {
  BatchOptions options;
  const config::Setting* count = nullptr;
  for (const char* name : {"slots", "per-gpu", "ranks"}) {
    const config::Setting* setting = settings.find(name);
    if (setting == nullptr || (count != nullptr && count->level < setting->level)) continue;
    if (count != nullptr && count->level == setting->level)
      throw setting->refuse("cannot go with " + count->origin, "leave one of them out");
    count = setting;
  }
  options.automatic = count != nullptr && lower(count->text()) == "auto";
  if (count != nullptr && !options.automatic) {
    (count == settings.find("per-gpu") ? options.per_gpu : options.slots) = count->as_integer(1, kMostRanks);
  }
  if (const config::Setting* size = settings.find("task-mem")) options.task_mib = size->as_mebibytes();
  if (const config::Setting* time = settings.find("timeout")) options.timeout_seconds = time->as_seconds();
  if (const config::Setting* time = settings.find("time-limit"))
    options.time_limit_seconds = time->as_seconds();
  options.retries = settings.integer("retries", 0, 1000).value_or(0);
  options.halt = settings.is_on("halt");
  options.tag = settings.is_on("tag");
  options.workdir = settings.text("workdir");
  options.shared_workdir = settings.is_on("shared-workdir");
  for (const std::string need : {"gpus", "cores", "ranks"}) {
    if (const config::Setting* value = settings.find("task-" + need))
      sources::set_need(options.needs, need, *value);
  }
  if (const config::Setting* launcher = settings.find("task-launcher")) {
    if (trim(launcher->text()).empty())
      throw launcher->refuse("names no launcher", "write it as 'mpiexec -n {ranks}'");
    options.launcher = launcher->text();
  }
  const Options seating = config::read_options(settings);
  options.kept_variables = seating.kept_variables;
  options.cores_per_task = seating.cores_per_rank;
  for (const config::Setting& setting : settings.every("env")) {
    // Those of a settings file serve every batch, and a site may change them in the middle of one.
    if (setting.level > config::Level::kVariable) continue;
    for (const std::string& entry : setting.values) options.variables += stable_hash(entry);
  }
  // The seat that the ranks divide has settled these.
  options.rank_flags = config::seat_flags(
      settings,
      words("ranks gpus exclude-gpus gpus-per-rank map-gpu cpus exclude-cpus cores-per-rank share profile "
            "local-rank local-size env"));
  options.rank_variables = config::env_to_pass_on(settings);
  return options;
}

}  // namespace gpuseat::batch
