#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "cli/command.h"
#include "cli/live_view.h"
#include "cli/messages.h"
#include "launch/situation.h"
#include "monitor/recorder.h"
#include "os/files.h"
#include "os/process.h"
#include "report/top_views.h"
#include "reserve/card_check.h"
#include "reserve/terms.h"

namespace gpuseat::cli {
namespace {

using enum config::OptionSpec::Reach;
using Snapshots = std::vector<monitor::Snapshot>;

constexpr auto kTopOptions = std::to_array<config::OptionSpec>({
    {"job", "ID", "show every node of one of your running Slurm or Flux jobs", kFlagOnly},
    {"interval", "SECONDS", "the time between samples (default 1)", kFlagOnly},
    {"once", "", "print one sample and end", kFlagOnly},
    {"count", "N", "print N samples and end", kFlagOnly},
    {"json", "", "print a line of JSON for each sample", kFlagOnly},
    {"csv", "", "print a row for each GPU and sample", kFlagOnly},
    {"prometheus", "FILE", "write a sample for node_exporter; with --interval, keep the file up to date",
     kFlagOnly},
    {"record", "DIR", "record for `gpuseat report` until you stop it, or remove the recording", kFlagOnly},
    config::kLedgerOption,
    {"relay", "", "", kFlagOnly},
});

constexpr std::string_view kTopSeating = "gpus exclude-gpus vendor topology config site";

/// A process is tolerated if it would not keep anyone from reserving its GPU.
monitor::Reservations reservations_for(const Invocation& call) {
  const Strings ignored = reserve::ignored_programs(call.tables);
  return {call.settings.text("reserve-dir"), [ignored](const gpu::Process& process) {
            return reserve::users_of({.processes = std::vector{process}}, ignored).empty();
          }};
}

std::unique_ptr<monitor::Feed> open_feed(const Invocation& call, double interval) {
  if (const config::Setting* job = call.settings.find("job")) {
    const std::string id = job->text();
    Strings arguments{"top", "--relay", sformat("--interval={}", interval)};
    for (const std::string& name : words(kTopSeating)) {
      if (call.settings.asked(name)) arguments.push_back(sformat("--{}={}", name, call.settings.text(name)));
    }
    return monitor::job_feed(id, arguments, interval, call.env);
  }
  const launch::Situation here = launch::look_at_node(config::read_options(call.settings), call.env);
  const auto [gpus, absence] = launch::gpus_to_watch(here);
  return monitor::local_feed({here.node, gpus, absence, reservations_for(call)}, interval);
}

std::string as_text(const Snapshots& snapshots) {
  report::Board board;
  board.add(snapshots);
  winsize size{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
  std::string text;
  for (const report::ScreenLine& line :
       report::top_lines(board, {size.ws_col > 0 ? size.ws_col : 120, false, false}))
    text += line.text + "\n";
  return text;
}

std::string formatted(const Snapshots& snapshots, const config::Settings& settings, bool first) {
  if (settings.is_on("relay")) return monitor::relayed(snapshots.front());
  if (settings.is_on("json")) return report::top_json(snapshots);
  if (!settings.is_on("csv")) return (first ? "" : "\n") + as_text(snapshots);
  if (first && snapshots.front().gpus.empty()) say("note", snapshots.front().problem);
  return report::top_csv(snapshots, first);
}

/// Where `ps` hides what other users run, a file that root writes for all must not tell.
monitor::Snapshot for_all_users(monitor::Snapshot node) {
  if (!os::processes_are_hidden()) return node;
  for (monitor::GpuView& view : node.gpus) {
    for (monitor::Claim& holder : view.holders) holder.command.clear();
    if (!view.processes) continue;
    for (monitor::ProcessView& process : *view.processes) process.name.clear();
  }
  return node;
}

/// The collector runs as another user, reads at any moment, and passes over names that do not end in .prom.
void publish(const config::Setting& file, const std::string& text) {
  const std::string path = file.text();
  if (path == "-") return print(text);
  if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode))
    throw file.refuse("is not a plain file", "name one such as DIR/gpuseat.prom, or - for standard output");
  std::string draft = path + ".XXXXXX";
  const os::Descriptor output(::mkostemp(draft.data(), O_CLOEXEC));
  if (output && output.write_all(text) && ::fchmod(output.get(), 0644) == 0 &&
      ::rename(draft.c_str(), path.c_str()) == 0)
    return;
  const int reason = errno;
  if (output) ::unlink(draft.c_str());
  throw Error(sformat("cannot write {}: {}", quoted(path), errno_text(reason)),
              "name a file in a directory that you can write to");
}

void refuse_pairs(const config::Settings& settings, const Strings& exclusive) {
  const Strings given = filtered(exclusive, [&](const std::string& name) {
    return holds<std::string>({"json", "csv", "once"}, name) ? settings.is_on(name)
                                                             : settings.find(name) != nullptr;
  });
  if (given.size() > 1)
    throw Error(sformat("--{} and --{} cannot both be given", given[0], given[1]), "leave one of them out");
}

int top(const Invocation& call) {
  const config::Settings& settings = call.settings;
  refuse_pairs(settings, {"json", "csv", "prometheus", "record"});
  refuse_pairs(settings, {"job", "prometheus", "record"});
  for (const char* limit : {"once", "count"}) refuse_pairs(settings, {limit, "record"});
  const config::Setting* interval = settings.find("interval");
  if (const config::Setting* directory = settings.find("record")) {
    monitor::record_node(
        launch::look_at_node(config::read_options(settings), call.env),
        {directory->text(), interval == nullptr ? std::nullopt : std::optional(interval->as_interval()),
         "node"});
    return 0;
  }
  const config::Setting* file = settings.find("prometheus");
  const auto count = settings.is_on("once") ? 1 : settings.integer("count", 1, INT_MAX);
  const bool streams = settings.is_on("json") || settings.is_on("csv") || settings.is_on("relay") ||
                       (file != nullptr && interval != nullptr);
  const auto feed = open_feed(call, interval == nullptr ? 1 : interval->as_interval());

  const bool shown = !streams && !count && file == nullptr && ::isatty(STDIN_FILENO) == 1 &&
                     ::isatty(STDOUT_FILENO) == 1 && show_live(*feed);
  const int wanted = shown ? 0 : count.value_or(streams ? INT_MAX : 1);
  for (int printed = 0; printed < wanted && !feed->ended();) {
    const auto snapshots = feed->next(os::Deadline(os::Milliseconds(1000)));
    if (!snapshots) continue;
    if (file != nullptr) publish(*file, report::top_prometheus(for_all_users(snapshots->front())));
    if (file == nullptr) print(formatted(*snapshots, settings, printed == 0));
    ++printed;
  }
  if (feed->ended()) say("note", sformat("job {} has ended", settings.text("job")));
  return 0;
}

constexpr Command kTopCommand{"top",
                              "Show what the GPUs do now, who uses them, and who waits for them",
                              "gpuseat top [--job ID] [OPTIONS]",
                              kTopOptions,
                              false,
                              top,
                              false,
                              kTopSeating};

}  // namespace

const Command& top_command() { return kTopCommand; }

}  // namespace gpuseat::cli
