#include "cli/batch_looks.h"

#include "batch/task_program.h"
#include "cli/messages.h"
#include "os/files.h"

namespace gpuseat::cli {
namespace {

/// From "3,7-9", in that order.
Ints tasks_named(const config::Setting& ids, const batch::Journal& journal) {
  std::map<int, int> by_id;
  for (int task = 0; task < journal.tasks().size(); ++task) by_id[journal.state(task).id] = task;
  Ints tasks;
  for (const std::string& range : split(ids.text(), ',')) {
    const Strings ends = split(range, '-');
    const int first = ends.empty() || ends.size() > 2 ? 0 : to_int(ends.front()).value_or(0);
    const int last = first < 1 ? 0 : to_int(ends.back()).value_or(0);
    if (first < 1 || last < first) throw ids.refuse("is no list of tasks", "give their numbers, as in 3,7-9");
    if (by_id.lower_bound(first) == by_id.upper_bound(last))
      throw ids.refuse(sformat("names {}, which is no task", range), "see them with --status --csv");
    for (auto at = by_id.lower_bound(first); at != by_id.upper_bound(last); ++at) tasks.push_back(at->second);
  }
  return tasks;
}

int give_orders(batch::Journal& journal, const config::Settings& settings) {
  const batch::Journal::Turn turn(journal);
  const config::Setting* cancel = settings.find("cancel");
  const config::Setting* first = settings.find("first");
  const Ints cancelled = cancel != nullptr ? tasks_named(*cancel, journal) : Ints();
  Ints promoted = first != nullptr ? tasks_named(*first, journal) : Ints();
  int status = 0;
  const auto is_too_late = [&](int task, bool is_late) {
    if (is_late)
      say("warning", sformat("{} is {} already, and stays so", journal.name_of(task),
                             outcome_name(journal.state(task).outcome)));
    status = is_late ? 1 : status;
    return is_late;
  };
  for (const int task : cancelled) {
    if (!is_too_late(task, is_final(journal.state(task).outcome))) journal.record_cancel(task);
  }
  // Each goes before those that were moved earlier.
  std::ranges::reverse(promoted);
  for (const int task : promoted) {
    const batch::Outcome outcome = journal.state(task).outcome;
    if (!is_too_late(task, is_final(outcome) || outcome == batch::Outcome::kRunning))
      journal.record_promotion(task);
  }
  return status;
}

bool gives_orders(const config::Settings& settings) {
  return settings.find("cancel") != nullptr || settings.find("first") != nullptr;
}

}  // namespace

bool only_looks(const config::Settings& settings) {
  return settings.is_on("status") || settings.is_on("dry-run") || settings.find("count") != nullptr ||
         gives_orders(settings);
}

void print_results(const batch::Journal& journal, const config::Settings& settings,
                   const report::Metrics& metrics, const report::Writer& write) {
  if (settings.is_on("json")) report::batch_json(journal, write, metrics);
  if (settings.is_on("csv")) report::batch_csv(journal, write, metrics);
}

void say_warnings(const sources::TaskList& tasks) {
  for (const Warning& warning : tasks.warnings()) say("warning", warning.text());
}

int look_at_batch(const Invocation& call, const batch::BatchOptions& options,
                  const report::Metrics& metrics) {
  using batch::Journal;
  const config::Settings& settings = call.settings;
  const bool is_stored = names_no_tasks(call);
  GivenTasks given =
      is_stored ? tasks_of_journal(settings.text("journal"), call.env) : read_tasks(call, options);
  const config::Setting* count = settings.find("count");
  const bool dry = settings.is_on("dry-run");
  if (dry && (given.definition.is_script || gives_orders(settings)))
    throw Error(gives_orders(settings) ? "--dry-run cannot go with --cancel or --first"
                                       : "a script's tasks are known only by running it",
                "use --status");
  const bool shows_first_origin = given.place.is_new_origin && !dry && count == nullptr;
  if (shows_first_origin)
    say("note", "these are the results of a run from another directory, or with another --workdir");
  // After --fresh, no journal has a say.
  const std::string directory = dry && settings.is_on("fresh") ? "/dev/null"
                                : shows_first_origin           ? given.directory
                                                               : given.place.directory;
  const bool has_run = os::exists(directory + "/journal");
  if (gives_orders(settings) && !has_run)
    throw Error(sformat("there is no journal in {}", quoted(directory)), "start the batch first");
  const std::uint64_t variables = given.definition.variables;
  Journal journal(
      directory, given.tasks,
      {.access = gives_orders(settings) ? Journal::Access::kSteer : Journal::Access::kRead,
       .variables = is_stored || dry || variables != 0 ? std::optional(variables) : std::nullopt});
  if (!has_run) batch::check_lines(journal);
  if (has_run) const batch::Intake intake(given.tasks, journal);
  if (gives_orders(settings)) return give_orders(journal, settings);
  if (count != nullptr) {
    const int running = journal.count(batch::Outcome::kRunning);
    const std::array counts{journal.unfinished() - running, journal.count(batch::Outcome::kDone),
                            journal.failures(), running};
    print(sformat("{}\n", counts.at(count->as_choice("left|done|failed|running"))));
    return 0;
  }
  if (dry) {
    say_warnings(given.tasks);
    batch::check_tasks(journal, options, call.env);
  }
  print_results(journal, settings, metrics, print);
  if (!settings.is_on("json") && !settings.is_on("csv"))
    dry ? report::batch_commands(journal, print) : print(report::batch_status(journal));
  return 0;
}

}  // namespace gpuseat::cli
