#include "batch/node_slots.h"
#include "batch/runner.h"
#include "cli/batch_console.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "cli/recording.h"
#include "monitor/recording.h"
#include "os/files.h"
#include "report/batch_views.h"
#include "reserve/reservation.h"
#include "scheduler/time_left.h"

namespace gpuseat::cli {
namespace {

using batch::Journal;
using batch::TaskList;

TaskList read_tasks(const Invocation& call) {
  if (const config::Setting* each = call.settings.find("each")) {
    if (call.operands.empty())
      throw Error("--each needs a program",
                  "write it after --, as in `gpuseat batch --each 'runs/*' -- ./app {}`");
    // Where the shell has expanded the pattern, the other files follow it.
    Strings inputs = batch::matching_files(each->values);
    append(inputs, call.files);
    return TaskList::from_template(call.operands, inputs);
  }
  if (call.files.size() + call.operands.size() != 1) {
    throw Error("`gpuseat batch` takes one task file",
                "name it, or - for standard input, or use --each PATTERN -- PROGRAM");
  }
  return TaskList::from_file(call.files.empty() ? call.operands.front() : call.files.front());
}

/// The task file, unless it is a stream.
std::string lasting_file(const Invocation& call) {
  if (call.settings.find("each") != nullptr) return "";
  const std::string& path = call.files.empty() ? call.operands.front() : call.files.front();
  const auto status = os::file_status(path);
  return path != "-" && status && S_ISREG(status->st_mode) && !path.starts_with("/dev/std") ? path : "";
}

std::string journal_directory(const Invocation& call, const TaskList& tasks) {
  if (call.settings.find("journal") != nullptr) return call.settings.text("journal");
  if (const std::string file = lasting_file(call); !file.empty()) return file + ".gpuseat";
  // Not of the files that match, so that new inputs join the same batch.
  return sformat("batch-{}.gpuseat", tasks.digest().substr(8));
}

void print_results(const Journal& journal, const config::Settings& settings, const report::Writer& write) {
  if (settings.is_on("json")) report::batch_json(journal, write);
  if (settings.is_on("csv")) report::batch_csv(journal, write);
}

void require_shared_tasks(const Invocation& call, const std::string& directory) {
  if (call.settings.find("each") == nullptr && lasting_file(call).empty()) {
    throw Error("a launcher gives its input to one copy only", "put the tasks in a file that all nodes see");
  }
  const std::string option =
      os::local_lock_option(os::real_path(directory), os::read_file("/proc/self/mounts").value_or(""));
  if (option.empty()) return;
  throw Error(sformat("{} is on a file system mounted with {}, so two nodes could run one task",
                      quoted(directory), option),
              "put the journal where locks reach all nodes, with --journal");
}

/// The words that name this batch's tasks, for a report's advice.
Strings task_words(const Invocation& call) {
  Strings task;
  const config::Setting* each = call.settings.find("each");
  for (const std::string& pattern : each == nullptr ? Strings() : each->values)
    append(task, {"--each", pattern});
  append(task, call.files);
  if (each != nullptr) task.emplace_back("--");
  append(task, call.operands);
  return task;
}

void record(launch::SeatPool& pool, const monitor::RecordRequest& request) {
  pool.after_arranging([&pool, path = monitor::join_recording(pool.launch(), request)] {
    monitor::add_to_recording(
        path, monitor::reseat_line() + monitor::seat_lines(pool.plan(), first_numbers(pool.size())));
  });
}

batch::Ending run_on_node(Journal& journal, launch::SeatPool& pool, const Options& seating,
                          const batch::BatchOptions& options,
                          const std::optional<reserve::Reservation>& reservation, bool peers,
                          const batch::Console& console) {
  if (batch::unfinished(journal) == 0) return {};
  const os::Stopwatch clock;
  batch::Reserved reserved;
  if (reservation)
    reserved = {reservation->memory_mib(), [&](const std::string& card) { reservation->give_back(card); }};
  const auto supervisor = exec::make_supervisor(exec::Ground::kBackground, exec::stop_signals(),
                                                reservation ? reservation->lifeline() : -1);
  batch::NodeSlots slots(pool, seating, options, reserved, batch::unfinished(journal), console.say);
  return batch::run_tasks(journal,
                          {slots, *supervisor, [&] { return clock.seconds(); }, pool.launch().host,
                           scheduler::seconds_left(pool.launch().env)},
                          options, peers, console);
}

int run_batch(const Invocation& call) {
  const config::Settings& settings = call.settings;
  Options seating = config::read_options(settings);
  const reserve::Terms terms = reserve::own_terms(settings, call.tables, call.env);
  batch::BatchOptions options = batch::read_batch_options(settings);
  const Strings outputs =
      filtered(Strings{"json", "csv", "tag"}, [&](const std::string& name) { return settings.is_on(name); });
  if (outputs.size() > 1) {
    throw Error(sformat("--{} and --{} both want standard output", outputs[0], outputs[1]),
                "get the results afterwards, with --status");
  }
  const auto recording = record_request(call, "batch", task_words(call));
  const TaskList tasks = read_tasks(call);
  const std::string directory = journal_directory(call, tasks);
  if (settings.is_on("status")) {
    const Journal journal(directory, tasks, {});
    print_results(journal, settings, print);
    if (!settings.is_on("json") && !settings.is_on("csv")) print(report::batch_status(journal));
    return 0;
  }

  Environment env = call.env;
  Strings command{"batch"};
  append(command, task_words(call));
  std::optional<reserve::Reservation> reservation;
  if (terms.count) {
    reservation.emplace(terms, command, seating, env, say);
    options.time_limit_seconds = terms.time_limit_seconds;
  }
  launch::SeatPool pool(seating, env, ledger::Kind::kBatch, command);
  const rank::World world = rank::find_world(pool.launch().who, call.env);
  const bool peers = world.size != 1;
  if (peers) require_shared_tasks(call, directory);
  Journal journal(directory, tasks,
                  {peers ? Journal::Access::kWithPeers : Journal::Access::kAlone, settings.is_on("fresh"),
                   settings.is_on("retry-failed"), peers ? world.launch : ""});
  if (journal.damaged_lines() > 0) {
    say("warning", sformat("the journal has {}, which are passed over; their tasks may run again",
                           counted(journal.damaged_lines(), "damaged line")));
  }
  if (recording) record(pool, *recording);
  const bool leads = world.rank.value_or(0) == 0;
  BatchConsole console(journal, leads);
  const batch::Ending ending =
      run_on_node(journal, pool, seating, options, reservation, peers, console.hooks());
  if (ending.stopped) console.hurry();
  // One copy speaks for all: a launcher would kill it in mid-sentence if another failed first.
  if (leads) {
    print_results(journal, settings, [&](const std::string& text) { console.print(text); });
    console.conclude(report::batch_summary(journal, ending));
  }
  if (ending.interrupted) return kInterrupted;
  return !leads || journal.count(batch::Outcome::kDone) == tasks.size() ? 0 : 1;
}

}  // namespace

const Command& batch_command() {
  static const Command command{
      "batch",
      "Run many independent tasks, packed onto the GPUs",
      "gpuseat batch [OPTIONS] FILE\n       gpuseat batch [OPTIONS] --each PATTERN -- PROGRAM [ARGUMENTS]",
      batch::batch_options(),
      true,
      run_batch,
      true,
      {},
      true};
  return command;
}

}  // namespace gpuseat::cli
