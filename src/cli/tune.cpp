#include <unistd.h>

#include <csignal>

#include "cli/command.h"
#include "cli/messages.h"
#include "cli/saving.h"
#include "os/files.h"
#include "report/tune_views.h"

namespace gpuseat::cli {
namespace {

/// Empty for none. An earlier chart is replaced only if it is named.
std::string chart_path(const config::Settings& settings) {
  if (const config::Setting* named = settings.find("svg")) {
    if (named->text() == "none") return "";
    require_writable(named->text(), *named);
    return named->text();
  }
  std::string path = "gpuseat-tune.svg";
  for (int number = 2; os::exists(path); ++number) path = sformat("gpuseat-tune-{}.svg", number);
  return ::access(".", W_OK) == 0 ? path : "";
}

std::string line_to_use(const tune::Tuning& request, const tune::TuneResult& result) {
  const tune::Candidate& best = result.search.winner().choice;
  const bool has_gpu = !result.gpu_model.empty();
  Strings flags = request.seating_flags;
  if (has_gpu) append(flags, tune::sharing_flags(best));
  if (!request.options.mpi)
    return shell_line({"gpuseat", "batch", has_gpu ? "--per-gpu" : "--slots", std::to_string(best.per_gpu)}) +
           (flags.empty() ? "" : " " + shell_line(flags)) + " TASKS";
  Strings line = tune::launcher_line(request.options, best.per_gpu * result.cards);
  append(line, {"gpuseat", "run"});
  append(line, flags);
  line.emplace_back("--");
  append(line, request.command);
  return shell_line(line);
}

int run_tune(const Invocation& call) {
  const config::Settings& settings = call.settings;
  if (call.operands.empty())
    throw Error("no program is named", "write it after --, as in `gpuseat tune -- ./app`");
  tune::Tuning request{call.operands, config::read_options(settings),
                       config::seat_flags(settings, {"mps", "share", "connections"}),
                       tune::read_tune_options(settings)};
  if (const config::Setting* metric = settings.find("metric")) request.metric.emplace(metric->text());
  const ProfileToSave profile(call);
  const std::string chart = chart_path(settings);

  const tune::TuneResult result = tune::tune(request, call.env, say);
  const std::string use = line_to_use(request, result);
  print(settings.is_on("json") ? report::tune_json(result, use) : report::tune_text(result, use));
  if (result.signal != 0) return result.signal == SIGINT ? kInterrupted : 128 + result.signal;
  if (const tune::TrialFinding& best = result.search.winner(); profile) {
    profile.save(result.gpu_model, best.choice.per_gpu, tune::with_choice(request.seating, best.choice),
                 result.gain(best), call.operands);
  }
  if (!chart.empty()) {
    os::write_user_file(chart, report::tune_svg(result, shell_line(call.operands)));
    say("note", "the chart is in " + chart);
  }
  return 0;
}

}  // namespace

const Command& tune_command() {
  static const Command command{.name = "tune",
                               .summary = "Find how many processes should share a GPU, and how",
                               .usage = "gpuseat tune [OPTIONS] -- PROGRAM [ARGUMENTS]",
                               .options = tune::tune_options(),
                               .takes_program = true,
                               .run = run_tune,
                               .unused = "ranks profile"};
  return command;
}

}  // namespace gpuseat::cli
