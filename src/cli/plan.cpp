#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "cli/show_plan.h"
#include "launch/neighbours.h"
#include "os/files.h"
#include "report/emit.h"
#include "report/plan_views.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

constexpr auto kPlanOptions = std::to_array<OptionSpec>({
    {"explain", "", "give the reasons", OptionSpec::kFlagOnly},
    {"json", "", "print JSON", OptionSpec::kFlagOnly},
    {"svg", "[FILE]", "draw the node with its seats, to FILE or standard output", OptionSpec::kFlagOnly},
    {"emit", "slurm|openmpi|mpich|pals|shell", "the seats as a launcher's flags, a rank file or a wrapper",
     OptionSpec::kFlagOnly},
    {"nodes", "N", "with --emit openmpi: the nodes that the rank file covers", OptionSpec::kFlagOnly},
    {"queue", "NAME", "use the site's settings for this queue or partition", OptionSpec::kFlagOnly},
});

int emit(const Invocation& call, const config::Setting& format) {
  const auto form = static_cast<report::Emission>(format.as_choice(kPlanOptions[3].value));
  for (const char* other : {"json", "svg", "explain"}) {
    if (call.settings.find(other) != nullptr)
      throw Error(sformat("--emit cannot go with --{}", other), "leave one of them out");
  }
  Options options = config::read_options(call.settings);
  if (options.mps == MpsMode::kOn || options.share || options.auto_share || options.memory_limit_mib) {
    throw Error("what --emit writes cannot start MPS or set its limits",
                "pass --mps off, and leave out --share and --mem-limit");
  }
  const bool warn_of_sharing = options.mps != MpsMode::kOff;
  options.mps = MpsMode::kOff;
  options.gpu_ids = GpuIds::kIndex;  // UUIDs differ from node to node
  launch::Launch launch = launch::prepare(options, call.env, launch::Purpose::kShow);
  print(report::emit(launch.plan, form, call.settings.integer("nodes", 1, 100000).value_or(1),
                     warn_of_sharing));
  say_warnings(launch.plan);
  return 0;
}

int plan(const Invocation& call) {
  const config::Settings& settings = call.settings;
  if (!call.operands.empty() && to_int(call.operands.front()))
    throw Error(sformat("`gpuseat plan` does not take {}", quoted(call.operands.front())),
                "give the number of ranks with -n");
  if (const config::Setting* format = settings.find("emit")) return emit(call, *format);
  const bool draws = settings.find("svg") != nullptr;
  const std::string picture = settings.text("svg") == "-" ? "" : settings.text("svg");
  if (draws && picture.empty() && settings.is_on("json")) {
    throw Error("--svg and --json both want standard output", "give --svg a file");
  }
  launch::Launch launch =
      launch::LedgerEntry().prepare(config::read_options(settings), call.env, launch::Purpose::kShow);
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

constexpr Command kPlanCommand{.name = "plan",
                               .summary = "Show the seats for this node or a described one",
                               .usage = "gpuseat plan [-n N] [--topology FILE] [OPTIONS]",
                               .options = kPlanOptions,
                               .run = plan,
                               .unused = "mps-log-dir mps-timeout"};

}  // namespace

const Command& plan_command() { return kPlanCommand; }

}  // namespace gpuseat::cli
