#include <unistd.h>

#include "batch/node_cards.h"
#include "batch/runner.h"
#include "batch/task_program.h"
#include "cli/batch_console.h"
#include "cli/batch_looks.h"
#include "cli/batch_reservation.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "cli/recording.h"
#include "cli/saving.h"
#include "exec/on_end.h"
#include "launch/environment.h"
#include "monitor/recording.h"
#include "os/files.h"
#include "report/batch_views.h"
#include "reserve/bookkeeper.h"
#include "reserve/deferred_end.h"
#include "reserve/reservation.h"
#include "scheduler/time_left.h"

namespace gpuseat::cli {
namespace {

using batch::Journal;
using batch::Outcome;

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

void require_shared_tasks(const GivenTasks& given, batch::Company company) {
  const std::string& directory = given.directory;
  if (given.definition.text && company == batch::Company::kPeers) {
    throw Error("a launcher gives its input to one copy only", "put the tasks in a file that all nodes see");
  }
  const std::string option =
      os::local_lock_option(os::real_path(directory), os::read_file("/proc/self/mounts").value_or(""));
  if (option.empty()) return;
  throw Error(sformat("{} is on a file system mounted with {}, so two nodes could run one task",
                      quoted(directory), option),
              "put the journal where locks reach all nodes, with --journal");
}

/// Returns the recording's path.
std::string record(engine::SeatPool& pool, const monitor::RecordRequest& request) {
  std::string path = monitor::join_recording(pool.launch(), request);
  pool.after_arranging([&pool, path] {
    monitor::add_to_recording(
        path, monitor::reseat_line() + monitor::seat_lines(pool.plan(), first_numbers(pool.size())));
  });
  return path;
}

void record_task(const std::string& recording, const Journal& journal, const batch::TaskSeat& seat,
                 const batch::TaskEnd& end) {
  const batch::TaskState& state = journal.state(seat.task);
  const double now = os::wall_time();
  monitor::add_to_recording(
      recording,
      monitor::task_line({state.id, seat.gpus, now - end.seconds, now, std::string(outcome_name(end.outcome)),
                          batch::why_it_failed(state), journal.tasks().shown(seat.task, state.id)}));
}

exec::Program script_program(const GivenTasks& given, const Environment& env, bool keeps_output_free) {
  const batch::Definition& definition = given.definition;
  exec::Program program{sources::interpreter_of(sources::read_task_text(definition.file)), env};
  program.command.push_back(definition.file.starts_with('-') ? "./" + definition.file : definition.file);
  append(program.command, definition.command);
  const std::string own = os::own_executable();
  // So that its `gpuseat` is found where this one was called by its path.
  if (!os::find_program("gpuseat", program.env.get("PATH")))
    program.env.set("PATH", sformat("{}:{}", program.env.get("PATH"), own.substr(0, own.rfind('/'))));
  program.env.set(batch::kJournalVariable, os::absolute_path(given.place.directory));
  program.env.set(batch::kScriptRunVariable, ledger::random_id());
  program.output = keeps_output_free ? STDERR_FILENO : STDOUT_FILENO;
  program.errors = STDERR_FILENO;
  return program;
}

/// What a batch is run with, besides its journal.
struct Setup {
  engine::SeatPool& pool;
  const Options& seating;
  const batch::BatchOptions& options;
  std::optional<reserve::Reservation>& reservation;
  const reserve::Terms& terms;
  batch::Company company;
  std::optional<exec::Program> script = {};
  std::string recording = {};
};

void name_idle_nodes(const Environment& env) {
  if (const int nodes = scheduler::nodes_of_script(env); nodes > 1) {
    say("warning",
        sformat("the job has {} nodes, and this batch runs on one; start a copy of it on each node, as "
                "the job scripts from `gpuseat script` do",
                nodes));
  }
}

batch::Ending run_on_node(Journal& journal, batch::Intake& intake, const Setup& setup,
                          os::Descriptor script_claim, const batch::Console& console) {
  const auto& [pool, seating, options, reservation, terms, company, script, recording] = setup;
  const sources::TaskList& tasks = journal.tasks();
  if (journal.unfinished() == 0 && !tasks.is_script()) return {};
  const batch::Reserved reserved =
      reservation ? reserved_by(*reservation, terms, script.has_value()) : batch::Reserved();
  // The warning that job scripts ask for, since tasks that get it too do not die of it.
  Ints signals{SIGURG};
  append(signals, exec::stop_signals());
  const auto supervisor =
      exec::make_supervisor(exec::Ground::kBackground, signals, reservation ? reservation->lifeline() : -1);
  const engine::Clock clock = [&setup, steady = engine::steady_clock()] {
    return steady() - (setup.reservation ? setup.reservation->seconds_suspended() : 0);
  };
  batch::NodeCards cards(pool, seating, options, reserved, batch::workload_of(journal),
                         launch::needs_of(pool.launch(), tasks.size() > 0 ? tasks.command(0, 1) : Strings()),
                         console.say);
  batch::Machine machine{cards,
                         *supervisor,
                         clock,
                         pool.launch().host,
                         scheduler::seconds_left(pool.launch().env),
                         [&] { return setup.reservation ? setup.reservation->seconds_left() : std::nullopt; },
                         script,
                         [&] { script_claim.close(); }};
  if (machine.script) machine.script->claim = script_claim.get();
  if (!recording.empty()) machine.on_task_end = std::bind_front(record_task, recording, std::cref(journal));
  return batch::run_tasks(journal, intake, machine, options, company, console);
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
  if (ending.findings.empty()) {
    return say("warning",
               "no profile is saved, since the batch compared no two ways of sharing; give it more or longer "
               "tasks of one size, and no --slots, --per-gpu or --profile");
  }
  const batch::SharingFound& choice = ending.findings.front();
  if (choice.setting.share < 100) seating.share = choice.setting.share;
  if (choice.setting.one_connection) seating.connections = 1;
  profile.save(choice.gpu_model, choice.setting.count, seating, std::nullopt, command);
}

int status_of(const Journal& journal, const batch::Intake& intake, const batch::Ending& ending,
              batch::Company company, int unfinished_status) {
  // What another job is running is that job's to answer for.
  const int left =
      journal.unfinished() - (company == batch::Company::kOtherJobs ? journal.count(Outcome::kRunning) : 0);
  if (left > 0 || intake.file_has_changed() || (ending.script_status && !ending.reason.empty()))
    return unfinished_status;
  return journal.failures() > 0 || ending.script_status ? 1 : 0;
}

/// For --on-end. Empty until the batch has begun, and in all copies but one.
using EndVariables = std::map<std::string, std::string>;

EndVariables end_variables(const Journal& journal, const batch::Ending& ending) {
  const bool has_failed = journal.failures() > 0 || (ending.script_status && ending.reason.empty());
  return {{"STATE", journal.unfinished() > 0 || !ending.reason.empty() ? "unfinished"
                    : has_failed                                       ? "failed"
                                                                       : "done"},
          {"DONE", std::to_string(journal.count(Outcome::kDone))},
          {"FAILED", std::to_string(journal.failures())},
          {"LEFT", std::to_string(journal.unfinished())},
          {"SECONDS", sformat("{:.0f}", ending.seconds)},
          {"JOURNAL", os::absolute_path(journal.directory())},
          {"SUMMARY", report::batch_counts(journal)}};
}

/// What is settled before the wait for GPUs.
struct Round {
  Options seating;
  reserve::Terms terms;
  batch::BatchOptions options;
  report::Metrics metrics;
  std::optional<monitor::RecordRequest> recording;
  int unfinished_status = 1;
  ProfileToSave profile;
  bool is_first = true;
};

/// Nothing if it is background work that has given way, and is to go on later.
std::optional<int> run_round(const Invocation& call, const Round& round, GivenTasks& given,
                             EndVariables& at_end) {
  const config::Settings& settings = call.settings;
  const reserve::Terms& terms = round.terms;
  Options seating = round.seating;
  batch::BatchOptions options = round.options;
  Environment env = call.env;
  Strings command{"batch"};
  append(command, task_words(call));
  std::optional<reserve::Reservation> reservation;
  if (terms.count) {
    reservation.emplace(terms, command, seating, env, say);
    if (terms.most > 0) seating = reservation->widened(seating);
    options.time_limit_seconds.reset();  // it is the reservation's now, which may be extended
  }
  engine::SeatPool pool(seating, env, ledger::Kind::kBatch, command,
                        terms.most > 0 ? reservation->cards() : Strings());
  if (!reservation) reserve::keep_books_of_launch(pool.launch(), terms.history_directory);
  const rank::World world = rank::find_world(pool.launch().who, call.env);
  const batch::Company company = world.size != 1          ? batch::Company::kPeers
                                 : settings.is_on("join") ? batch::Company::kOtherJobs
                                                          : batch::Company::kNone;
  const bool alone = company == batch::Company::kNone;
  if (!alone) require_shared_tasks(given, company);
  Setup setup{pool, seating, options, reservation, terms, company};
  os::Descriptor script_claim;
  const auto on_begin = [&](const Journal& journal) {
    batch::save_definition(journal.directory(), given.definition);
    if (!given.definition.is_script) return;
    // It sees the GPUs that the batch keeps throughout, for whatever it runs by itself.
    const Environment seen =
        pool.environment_for(terms.most > 0 ? least_cards(*reservation, terms) : Strings());
    exec::Program& script =
        setup.script.emplace(script_program(given, seen, settings.is_on("json") || settings.is_on("csv")));
    batch::begin_script(journal.directory(), script.env.get(batch::kScriptRunVariable), script.env);
    // That of a batch which was just killed may take a moment to end.
    const os::Deadline deadline = os::Deadline::after(exec::kGraceSeconds + 5);
    for (os::Backoff backoff; !(script_claim = journal.locks().claim(batch::JournalLocks::kScript));) {
      if (!backoff.wait(deadline))
        throw Error("the script of an earlier batch is still running", "end it first");
    }
  };
  Journal journal(
      given.place.directory, given.tasks,
      {alone ? Journal::Access::kAlone : Journal::Access::kWithPeers,
       round.is_first && settings.is_on("fresh"), round.is_first && settings.is_on("retry-failed"),
       company == batch::Company::kPeers ? world.launch : "", given.place.origin, options.variables,
       on_begin});
  const bool watches_file =
      !given.definition.is_campaign() && !given.definition.is_script && !given.definition.text;
  batch::Intake intake(given.tasks, journal, watches_file ? given.definition.file : "");
  batch::check_tasks(journal, options, call.env);
  const bool leads = world.rank.value_or(0) == 0;
  if (leads && round.is_first && journal.unfinished() > 0) {
    say_warnings(given.tasks);
    if (company != batch::Company::kPeers) name_idle_nodes(call.env);
  }
  if (leads) say_how_it_resumes(journal, given);
  if (round.recording) setup.recording = record(pool, *round.recording);
  BatchConsole console(journal, leads);
  if (leads) at_end = {{"STATE", "error"}, {"JOURNAL", os::absolute_path(journal.directory())}};
  reserve::DeferredEnd deferred(terms.background);
  const batch::Ending ending = run_on_node(journal, intake, setup, std::move(script_claim), console.hooks());
  if (reservation && terms.background && !ending.interrupted && reservation->is_displaced()) {
    deferred.forget();
    if (ending.stopped) {
      pool.leave_daemons(true);
      reservation->release();
      return std::nullopt;
    }
  }
  if (leads) at_end = end_variables(journal, ending);
  if (ending.stopped) console.hurry();
  // One copy speaks for all: a launcher would kill it in mid-sentence if another failed first.
  if (leads) {
    print_results(journal, settings, round.metrics, [&](const std::string& text) { console.print(text); });
    console.conclude(report::batch_summary(journal, ending) +
                     (intake.file_has_changed()
                          ? "The task file has changed; the same command runs what is new in it.\n"
                          : ""));
    if (round.profile) save_choice(round.profile, ending, seating, command);
  }
  if (ending.interrupted) return kInterrupted;
  return leads ? status_of(journal, intake, ending, company, round.unfinished_status) : 0;
}

int run_to_the_end(const Invocation& call, EndVariables& at_end) {
  const config::Settings& settings = call.settings;
  const Options seating = config::read_options(settings);
  reserve::Terms terms = reserve::batch_terms(settings, call.tables, call.env);
  const batch::BatchOptions options = batch::read_batch_options(settings);
  const int unfinished_status = settings.integer("unfinished-status", 0, 255).value_or(1);
  check_outputs(settings);
  report::Metrics metrics;
  if (const config::Setting* patterns = settings.find("metric")) {
    for (const std::string& pattern : patterns->values) metrics.emplace_back(pattern);
  }
  const auto recording = record_request(call, batch_command(), task_words(call));
  if (only_looks(settings)) return look_at_batch(call, options, metrics);
  if (names_no_tasks(call)) {
    throw Error("--journal alone runs nothing, since the journal does not keep the batch's options",
                "run the same command as before, or add --status");
  }
  GivenTasks given = read_tasks(call, options);

  // Before any wait for a GPU, and before the journal is touched.
  batch::check_tasks(Journal(settings.is_on("fresh") ? "/dev/null" : given.place.directory, given.tasks, {}),
                     options, call.env);
  fit_range(terms, given.tasks, seating);
  Round round{seating, terms, options, metrics, recording, unfinished_status, ProfileToSave(call)};
  if (!terms.background) return run_round(call, round, given, at_end).value_or(0);
  for (;; round.is_first = false) {
    // Each round adds the tasks that were fed to a list of its own.
    GivenTasks copy = given;
    if (const auto status = run_round(call, round, copy, at_end)) return *status;
    round.terms.patience_seconds.reset();
  }
}

int run_batch(const Invocation& call) {
  const std::string on_end = call.settings.text("on-end");
  if (!on_end.empty()) exec::check_on_end(on_end, call.env);
  EndVariables at_end;
  // Only once the GPUs are free again.
  const auto tell = [&](int status) {
    if (on_end.empty() || at_end.empty()) return status;
    at_end["STATUS"] = std::to_string(status);
    if (const std::string failure = exec::run_on_end(on_end, call.env, at_end); !failure.empty())
      say("warning", failure);
    return status;
  };
  try {
    return tell(run_to_the_end(call, at_end));
  } catch (const Error& error) {
    if (!at_end.empty()) at_end["SUMMARY"] = error.what();
    tell(error.status());
    throw;
  }
}

}  // namespace

const Command& batch_command() {
  static const Command command{
      "batch",
      "Run many independent tasks, packed onto the GPUs",
      "gpuseat batch [OPTIONS] FILE\n"
      "       gpuseat batch [OPTIONS] SCRIPT [ARGUMENTS]\n"
      "       gpuseat batch [OPTIONS] --each PATTERN|--grid NAME=VALUES|--table FILE -- PROGRAM",
      batch::batch_options(),
      true,
      run_batch,
      true,
      {},
      true};
  return command;
}

}  // namespace gpuseat::cli
