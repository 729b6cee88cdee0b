#include <sys/ioctl.h>
#include <unistd.h>

#include "batch/runner.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "cli/recording.h"
#include "monitor/recording.h"
#include "os/files.h"
#include "report/batch_views.h"
#include "reserve/reservation.h"

namespace gpuseat::cli {
namespace {

using batch::Journal;
using batch::TaskList;

/// A bar that stays on a terminal's last line, or a plain line now and then.
class ProgressLine {
 public:
  explicit ProgressLine(const Journal& journal) : journal_(journal) {}
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { clear(); }

  void clear() {
    if (std::exchange(drawn_, false)) print_to_errors("\r\033[K");
  }

  void update() {
    const double now = clock_.seconds();
    if (winsize size{}; ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
      print_to_errors(sformat("\r{}\033[K", report::batch_progress(journal_, done_before_, now,
                                                                   size.ws_col > 0 ? size.ws_col : 80)));
      drawn_ = true;
    } else if (now >= next_line_) {
      say("progress", report::batch_progress(journal_, done_before_, now, 0));
      next_line_ = now + std::clamp(now / 2, 10.0, 600.0);
    }
  }

 private:
  const Journal& journal_;
  int done_before_ = journal_.count(batch::Outcome::kDone) + journal_.failures();
  os::Stopwatch clock_;
  double next_line_ = 5;
  bool drawn_ = false;
};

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

void print_results(const Journal& journal, const config::Settings& settings) {
  const auto write = [](const std::string& text) { print(text); };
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

void record(batch::Room& room, const monitor::RecordRequest& request) {
  room.after_arranging([&room, path = monitor::join_recording(room.launch(), request)] {
    monitor::add_to_recording(
        path, monitor::reseat_line() + monitor::seat_lines(room.plan(), first_numbers(room.size())));
  });
}

int run_batch(const Invocation& call) {
  const config::Settings& settings = call.settings;
  Options seating = config::read_options(settings);
  const reserve::Terms terms = reserve::read_terms(settings, call.tables, reserve::own_groups);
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
    print_results(journal, settings);
    if (!settings.is_on("json") && !settings.is_on("csv")) print(report::batch_status(journal));
    return 0;
  }

  Environment env = call.env;
  if (terms.count) {
    Strings command{"batch"};
    append(command, task_words(call));
    reserve::reserve_gpus(terms, command, seating, env, say);
    options.time_limit_seconds = terms.time_limit_seconds;
  }
  batch::Room room(seating, env);
  const rank::World world = rank::find_world(room.launch().who, call.env);
  const bool peers = world.size != 1;
  if (peers) require_shared_tasks(call, directory);
  Journal journal(directory, tasks,
                  {peers ? Journal::Access::kWithPeers : Journal::Access::kAlone, settings.is_on("fresh"),
                   settings.is_on("retry-failed"), peers ? world.launch : ""});
  if (journal.damaged_lines() > 0) {
    say("warning", sformat("the journal has {}, which are passed over; their tasks may run again",
                           counted(journal.damaged_lines(), "damaged line")));
  }
  if (recording) record(room, *recording);
  const bool leads = world.rank.value_or(0) == 0;
  ProgressLine progress(journal);
  const batch::Voice voice{[&](std::string_view kind, const std::string& text) {
                             progress.clear();
                             say(kind, text);
                           },
                           [&](const std::string& lines) {
                             progress.clear();
                             print(lines);
                           },
                           [&] {
                             if (leads) progress.update();
                           }};
  const batch::Ending ending = batch::run_tasks(journal, room, seating, options, peers, voice);
  progress.clear();
  // One copy speaks for all: a launcher would kill it in mid-sentence if another failed first.
  if (!leads) return 0;
  print_results(journal, settings);
  print_to_errors(report::batch_summary(journal, ending));
  return journal.count(batch::Outcome::kDone) == tasks.size() ? 0 : 1;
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
