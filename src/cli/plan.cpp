#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "cli/show_plan.h"
#include "os/files.h"
#include "report/plan_views.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

constexpr auto kOptions = std::to_array<OptionSpec>({
    {"explain", "", "give the reasons", OptionSpec::kFlagOnly},
    {"json", "", "print JSON", OptionSpec::kFlagOnly},
    {"svg", "[FILE]", "draw the node with its seats, to FILE or standard output", OptionSpec::kFlagOnly},
});

int plan(const Invocation& call) {
  const config::Settings& settings = call.settings;
  const bool draws = settings.find("svg") != nullptr;
  const std::string picture = settings.text("svg") == "-" ? "" : settings.text("svg");
  if (draws && picture.empty() && settings.is_on("json")) {
    throw Error("--svg and --json both want standard output", "give --svg a file");
  }
  launch::Launch launch = launch::prepare(config::read_options(settings), call.env, launch::Purpose::kShow);
  const Ints ranks = launch.plan.known_ranks();
  if (!picture.empty()) os::write_user_file(picture, report::plan_svg(launch.plan, ranks));
  if (draws && picture.empty()) {
    print(report::plan_svg(launch.plan, ranks));
    say_warnings(launch.plan);
  } else {
    show_plan(launch, ranks, settings);
  }
  return 0;
}

constexpr Command kCommand{"plan",
                           "Show the seats for this node or a described one",
                           "gpuseat plan [-n N] [--topology FILE] [OPTIONS]",
                           kOptions,
                           false,
                           plan};

}  // namespace

const Command& plan_command() { return kCommand; }

}  // namespace gpuseat::cli
