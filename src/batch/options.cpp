#include "batch/options.h"

#include <array>

#include "config/options.h"

namespace gpuseat::batch {
namespace {

using enum config::OptionSpec::Reach;

constexpr auto kOptions = std::to_array<config::OptionSpec>({
    {"each", "PATTERN", "run the program for each file that matches; {} is the file; may be repeated",
     kRepeatedFlag},
    {"slots", "N|auto", "tasks at once on this node", kNotInFiles},
    {"per-gpu", "N|auto", "tasks at once on each GPU", kNotInFiles},
    {"task-mem", "SIZE", "the GPU memory that a task needs", kNotInFiles},
    {"workdir", "TEMPLATE", "each task's directory, with {id}, {} or {name} in it", kFlagOnly},
    {"tag", "", "also print the tasks' output, with the task before each line", kFlagOnly},
    {"retries", "N", "run a task that fails up to N more times", kFlagOnly},
    {"timeout", "TIME", "stop a task after this long", kFlagOnly},
    {"halt", "", "start no more tasks once one has failed", kFlagOnly},
    {"time-limit", "TIME", "end within this time (default: the job's)", kFlagOnly},
    {"journal", "DIR", "for the journal and the logs (default: FILE.gpuseat)", kFlagOnly},
    {"retry-failed", "", "run again the tasks that failed before", kFlagOnly},
    {"fresh", "", "set the journal aside, and run every task", kFlagOnly},
    {"status", "", "say how far the batch is, and run nothing", kFlagOnly},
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
  return options;
}

}  // namespace gpuseat::batch
