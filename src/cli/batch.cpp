#include "batch/node_slots.h"
#include "batch/runner.h"
#include "batch/task_program.h"
#include "cli/batch_console.h"
#include "cli/batch_tasks.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "cli/recording.h"
#include "cli/saving.h"
#include "monitor/recording.h"
#include "os/files.h"
#include "report/batch_views.h"
#include "reserve/reservation.h"
#include "scheduler/time_left.h"

namespace gpuseat::cli {
namespace {

using batch::Journal;
using batch::Outcome;

void print_results(const Journal& journal, const config::Settings& settings, const report::Metrics& metrics,
                   const report::Writer& write) {
  if (settings.is_on("json")) report::batch_json(journal, write, metrics);
  if (settings.is_on("csv")) report::batch_csv(journal, write, metrics);
}

int tasks_left(const Journal& journal) {
  return batch::unfinished(journal) - journal.count(Outcome::kRunning);
}

void check_outputs(const config::Settings& settings) {
  const Strings outputs =
      filtered(Strings{"json", "csv", "tag"}, [&](const std::string& name) { return settings.is_on(name); });
  if (outputs.size() > 1) {
    throw Error(sformat("--{} and --{} both want standard output", outputs[0], outputs[1]),
                "get the results afterwards, with --status");
  }
  if (settings.find("metric") != nullptr && !settings.is_on("json") && !settings.is_on("csv"))
    throw Error("--metric adds a figure to the results, and none are asked for", "add --csv or --json");
}

void say_remarks(const sources::TaskList& tasks) {
  for (const Warning& warning : tasks.warnings()) say("warning", warning.text());
}

/// For --status, --count and --dry-run.
void look_at_batch(const Invocation& call, const GivenTasks& given, const batch::BatchOptions& options,
                   const report::Metrics& metrics) {
  const config::Settings& settings = call.settings;
  const config::Setting* count = settings.find("count");
  const bool dry = settings.is_on("dry-run");
  const bool shows_first_origin = given.place.is_new_origin && !dry && count == nullptr;
  if (shows_first_origin)
    say("note", "these are the results of a run from another directory, or with another --workdir");
  // After --fresh, no journal has a say.
  const Journal journal(
      dry && settings.is_on("fresh") ? "/dev/null"
      : shows_first_origin           ? given.directory
                                     : given.place.directory,
      given.tasks,
      {.variables = dry || options.variables != 0 ? std::optional(options.variables) : std::nullopt});
  if (!os::exists(journal.directory() + "/journal")) batch::check_lines(journal);
  if (count != nullptr) {
    const std::array counts{tasks_left(journal), journal.count(Outcome::kDone), journal.failures(),
                            journal.count(Outcome::kRunning)};
    return print(sformat("{}\n", counts.at(count->as_choice("left|done|failed|running"))));
  }
  if (dry) {
    say_remarks(given.tasks);
    batch::check_tasks(journal, options, call.env);
  }
  print_results(journal, settings, metrics, print);
  if (settings.is_on("json") || settings.is_on("csv")) return;
  dry ? report::batch_commands(journal, print) : print(report::batch_status(journal));
}

void require_shared_tasks(const GivenTasks& given, batch::Company company) {
  const std::string& directory = given.directory;
  if (given.is_stream && company == batch::Company::kPeers) {
    throw Error("a launcher gives its input to one copy only", "put the tasks in a file that all nodes see");
  }
  const std::string option =
      os::local_lock_option(os::real_path(directory), os::read_file("/proc/self/mounts").value_or(""));
  if (option.empty()) return;
  throw Error(sformat("{} is on a file system mounted with {}, so two nodes could run one task",
                      quoted(directory), option),
              "put the journal where locks reach all nodes, with --journal");
}

void record(engine::SeatPool& pool, const monitor::RecordRequest& request) {
  pool.after_arranging([&pool, path = monitor::join_recording(pool.launch(), request)] {
    monitor::add_to_recording(
        path, monitor::reseat_line() + monitor::seat_lines(pool.plan(), first_numbers(pool.size())));
  });
}

batch::Ending run_on_node(Journal& journal, engine::SeatPool& pool, const Options& seating,
                          const batch::BatchOptions& options,
                          const std::optional<reserve::Reservation>& reservation, batch::Company company,
                          const batch::Console& console) {
  if (batch::unfinished(journal) == 0) return {};
  const os::Stopwatch clock;
  batch::Reserved reserved;
  if (reservation)
    reserved = {reservation->memory_mib(), [&](const std::string& card) { reservation->give_back(card); }};
  // The warning that job scripts ask for, since tasks that get it too do not die of it.
  Ints signals{SIGURG};
  append(signals, exec::stop_signals());
  const auto supervisor =
      exec::make_supervisor(exec::Ground::kBackground, signals, reservation ? reservation->lifeline() : -1);
  batch::NodeSlots slots(pool, seating, options, reserved, batch::demand_of(journal), console.say);
  return batch::run_tasks(journal,
                          {slots, *supervisor, [&] { return clock.seconds(); }, pool.launch().host,
                           scheduler::seconds_left(pool.launch().env),
                           [&] { return reservation ? reservation->seconds_left() : std::nullopt; }},
                          options, company, console);
}

void say_how_it_resumes(const Journal& journal, const GivenTasks& given) {
  if (journal.damaged_lines() > 0) {
    say("warning", sformat("the journal has {}, which are passed over; their tasks may run again",
                           counted(journal.damaged_lines(), "damaged line")));
  }
  const Journal::Outdated& outdated = journal.outdated();
  for (const auto& [count, cause] :
       {std::pair(outdated.by_variables, "--env has changed"),
        {outdated.by_input, "input files have changed"},
        {outdated.by_earlier_tasks, "what is above a `wait` has changed or is not done"}}) {
    if (count > 0) say("note", sformat("{} will run again, since {}", counted(count, "task"), cause));
  }
  if (given.place.is_new_origin)
    say("note", "the journal's results are from another directory or --workdir, so the tasks run here anew");
  if (given.joins_earlier_stream && journal.count(Outcome::kDone) > 0) {
    say("note", sformat("an earlier stream has done {} of these tasks, so it goes on in {}; --fresh runs all",
                        journal.count(Outcome::kDone), quoted(given.directory)));
  }
}

void save_choice(const ProfileToSave& profile, const batch::Ending& ending, Options seating,
                 const Strings& command) {
  if (ending.choices.empty()) {
    return say("warning",
               "no profile is saved, since the batch compared no two ways of sharing; give it more or longer "
               "tasks of one size, and no --slots, --per-gpu or --profile");
  }
  const batch::Sharing& choice = ending.choices.front();
  if (choice.setting.share < 100) seating.share = choice.setting.share;
  if (choice.setting.one_connection) seating.connections = 1;
  profile.save(choice.gpu_model, choice.setting.count, seating, std::nullopt, command);
}

int status_of(const Journal& journal, batch::Company company, int unfinished_status) {
  // What another job is running is that job's to answer for.
  if ((company == batch::Company::kOtherJobs ? tasks_left(journal) : batch::unfinished(journal)) > 0)
    return unfinished_status;
  return journal.failures() > 0 ? 1 : 0;
}

int run_batch(const Invocation& call) {
  const config::Settings& settings = call.settings;
  Options seating = config::read_options(settings);
  const reserve::Terms terms = reserve::own_terms(settings, call.tables, call.env);
  batch::BatchOptions options = batch::read_batch_options(settings);
  const int unfinished_status = settings.integer("unfinished-status", 0, 255).value_or(1);
  check_outputs(settings);
  report::Metrics metrics;
  if (const config::Setting* patterns = settings.find("metric")) {
    for (const std::string& pattern : patterns->values) metrics.emplace_back(pattern);
  }
  const auto recording = record_request(call, batch_command(), task_words(call));
  const GivenTasks given = read_tasks(call, options);
  if (settings.is_on("status") || settings.is_on("dry-run") || settings.find("count") != nullptr) {
    look_at_batch(call, given, options, metrics);
    return 0;
  }

  // Before any wait for a GPU, and before the journal is touched.
  batch::check_tasks(Journal(settings.is_on("fresh") ? "/dev/null" : given.place.directory, given.tasks, {}),
                     options, call.env);
  const ProfileToSave profile(call);
  Environment env = call.env;
  Strings command{"batch"};
  append(command, task_words(call));
  std::optional<reserve::Reservation> reservation;
  if (terms.count) {
    reservation.emplace(terms, command, seating, env, say);
    options.time_limit_seconds.reset();  // it is the reservation's now, which may be extended
  }
  engine::SeatPool pool(seating, env, ledger::Kind::kBatch, command);
  const rank::World world = rank::find_world(pool.launch().who, call.env);
  const batch::Company company = world.size != 1          ? batch::Company::kPeers
                                 : settings.is_on("join") ? batch::Company::kOtherJobs
                                                          : batch::Company::kNone;
  const bool alone = company == batch::Company::kNone;
  if (!alone) require_shared_tasks(given, company);
  Journal journal(given.place.directory, given.tasks,
                  {alone ? Journal::Access::kAlone : Journal::Access::kWithPeers, settings.is_on("fresh"),
                   settings.is_on("retry-failed"), company == batch::Company::kPeers ? world.launch : "",
                   given.place.origin, options.variables});
  batch::check_tasks(journal, options, call.env);
  const bool leads = world.rank.value_or(0) == 0;
  if (leads && batch::unfinished(journal) > 0) say_remarks(given.tasks);
  if (leads) say_how_it_resumes(journal, given);
  if (recording) record(pool, *recording);
  BatchConsole console(journal, leads);
  const batch::Ending ending =
      run_on_node(journal, pool, seating, options, reservation, company, console.hooks());
  if (ending.stopped) console.hurry();
  // One copy speaks for all: a launcher would kill it in mid-sentence if another failed first.
  if (leads) {
    print_results(journal, settings, metrics, [&](const std::string& text) { console.print(text); });
    console.conclude(report::batch_summary(journal, ending));
    if (profile) save_choice(profile, ending, seating, command);
  }
  if (ending.interrupted) return kInterrupted;
  return leads ? status_of(journal, company, unfinished_status) : 0;
}

}  // namespace

const Command& batch_command() {
  static const Command command{"batch",
                               "Run many independent tasks, packed onto the GPUs",
                               "gpuseat batch [OPTIONS] FILE\n"
                               "       gpuseat batch [OPTIONS] [--each PATTERN] [--grid NAME=VALUES] "
                               "[--table FILE] -- PROGRAM [ARGUMENTS]",
                               batch::batch_options(),
                               true,
                               run_batch,
                               true,
                               {},
                               true};
  return command;
}

}  // namespace gpuseat::cli
