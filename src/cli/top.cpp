#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "cli/command.h"
#include "cli/live_view.h"
#include "cli/messages.h"
#include "launch/situation.h"
#include "report/top_views.h"

namespace gpuseat::cli {
namespace {

using enum config::OptionSpec::Reach;
using Snapshots = std::vector<monitor::Snapshot>;

constexpr auto kTopOptions = std::to_array<config::OptionSpec>({
    {"job", "ID", "every node of one of your running Slurm jobs", kFlagOnly},
    {"interval", "SECONDS", "between samples (default 1)", kFlagOnly},
    {"once", "", "print one sample", kFlagOnly},
    {"count", "N", "print N samples", kFlagOnly},
    {"json", "", "print a line of JSON for each sample", kFlagOnly},
    {"csv", "", "print a row for each GPU and sample", kFlagOnly},
    {"relay", "", "", kFlagOnly},
});

constexpr std::string_view kTopSeating = "gpus exclude-gpus vendor topology config site";

std::unique_ptr<monitor::Feed> open_feed(const Invocation& call, double interval) {
  if (const config::Setting* job = call.settings.find("job")) {
    const std::string id = job->text();
    if (id.find_first_not_of("0123456789_+") != std::string::npos)
      throw job->refuse("is not a job's number", "see `squeue --me`");
    Strings arguments{"top", "--relay", sformat("--interval={}", interval)};
    for (const std::string& name : words(kTopSeating)) {
      if (call.settings.asked(name)) arguments.push_back(sformat("--{}={}", name, call.settings.text(name)));
    }
    return monitor::job_feed(id, arguments, interval, call.env);
  }
  const launch::Situation here = launch::look_at_node(config::read_options(call.settings), call.env);
  const auto [gpus, absence] = launch::gpus_to_watch(here);
  return monitor::local_feed({here.node, gpus, absence}, interval);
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

int top(const Invocation& call) {
  const config::Settings& settings = call.settings;
  if (settings.is_on("json") && settings.is_on("csv"))
    throw Error("--json and --csv both want standard output", "leave one of them out");
  const config::Setting* interval = settings.find("interval");
  const auto count = settings.is_on("once") ? 1 : settings.integer("count", 1, INT_MAX);
  const bool streams = settings.is_on("json") || settings.is_on("csv") || settings.is_on("relay");
  const auto feed = open_feed(call, interval == nullptr ? 1 : interval->as_interval());

  const bool shown =
      !streams && !count && ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1 && show_live(*feed);
  const int wanted = shown ? 0 : count.value_or(streams ? INT_MAX : 1);
  for (int printed = 0; printed < wanted && !feed->ended();) {
    if (const auto snapshots = feed->next(os::Deadline(os::Milliseconds(1000))))
      print(formatted(*snapshots, settings, printed++ == 0));
  }
  if (feed->ended()) say("note", sformat("job {} has ended", settings.text("job")));
  return 0;
}

constexpr Command kTopCommand{"top",
                              "Show what the GPUs do now, and who uses them",
                              "gpuseat top [--job ID] [OPTIONS]",
                              kTopOptions,
                              false,
                              top,
                              false,
                              kTopSeating};

}  // namespace

const Command& top_command() { return kTopCommand; }

}  // namespace gpuseat::cli
