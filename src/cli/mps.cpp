#include <array>
#include <cmath>

#include "cli/command.h"
#include "cli/messages.h"
#include "config/options.h"
#include "daemons/job_daemons.h"
#include "mps/control.h"
#include "os/files.h"
#include "placement/seat_environment.h"
#include "report/mps_views.h"
#include "scheduler/every_node.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;
using scheduler::EveryNode;

constexpr auto kMpsOptions = std::to_array<OptionSpec>({
    {"all-nodes", "", "once on every node of the job, through the scheduler", OptionSpec::kFlagOnly},
    {"json", "", "print JSON, one line for each node", OptionSpec::kFlagOnly},
});

/// The time that MPS may take, and more for the scheduler and the driver.
os::Deadline deadline_for(const Invocation& call, double more_seconds) {
  return os::Deadline(os::Milliseconds(
      std::llround((config::read_options(call.settings).mps_timeout_seconds + more_seconds) * 1000)));
}

/// Outside a job this node is the only one.
bool spans_nodes(const Invocation& call) {
  return call.settings.is_on("all-nodes") && !rank::find_job(call.env).name().empty();
}

/// Of the seating options, those that say which daemons are meant.
constexpr std::string_view kFindingOptions =
    "gpus exclude-gpus vendor gpus-per-rank visible topology mps-timeout runtime-dir config site";

EveryNode on_every_node(const Invocation& call, const std::string& verb) {
  Strings arguments{"mps", verb};
  const auto taken = std::ranges::find(mps_commands(), "mps " + verb, &Command::name)->seating;
  Strings unused{"env"};
  for (const OptionSpec& spec : config::seat_options()) {
    if (taken && !holds(words(*taken), std::string(spec.name))) unused.emplace_back(spec.name);
  }
  append(arguments, config::seat_flags(call.settings, unused));
  if (call.settings.is_on("json")) arguments.emplace_back("--json");
  return {arguments, call.env,
          verb == "hold" || verb == "await" ? EveryNode::Reach::kGpus : EveryNode::Reach::kNodes};
}

/// Returns what the nodes printed. `needed` must not fail meanwhile.
std::string finish(const Invocation& call, const EveryNode& nodes, const EveryNode& needed) {
  const os::Deadline deadline = deadline_for(call, 60);
  for (os::Backoff backoff; !nodes.ended() && !needed.failed() && backoff.wait(deadline);) continue;
  if (nodes.ended() && !nodes.failed() && !needed.failed()) return nodes.output();
  const std::string output = needed.failed() ? needed.output() : nodes.output();
  nodes.terminate();
  needed.terminate();
  throw Error(
      deadline.passed() ? "some node of the job gave no answer in time" : "it failed on some node of the job",
      sformat("see what the nodes said, here or in the job's output:\n{}", trim(output)));
}

std::string finish(const Invocation& call, const EveryNode& nodes) { return finish(call, nodes, nodes); }

launch::Launch prepare(const Invocation& call) {
  launch::Launch launch = daemons::prepare_daemons(config::read_options(call.settings), call.env);

  // With one seat for each GPU, what is said of far cores says nothing about the job's ranks.
  std::erase_if(launch.plan.remarks.warnings,
                [](const Warning& warning) { return !warning.id.starts_with("mps-"); });
  return launch;
}

mps::Keepers own_keepers(const Invocation& call) {
  const Options options = config::read_options(call.settings);
  return mps::Keepers({os::absolute_path(options.runtime_parent),
                       mps::kControlProgram,
                       call.env,
                       {},
                       os::Milliseconds(1000)});
}

/// This job's, narrowed by --gpus and --exclude-gpus.
std::vector<mps::KeeperStatus> chosen_holds(const Invocation& call) {
  if (call.settings.asked("gpus") || call.settings.asked("exclude-gpus"))
    return daemons::held_daemons(prepare(call));
  const std::string job = rank::find_job(call.env).name();
  return filtered(own_keepers(call).all(), [&](const mps::KeeperStatus& keeper) {
    return keeper.held && keeper.daemon.scope.job == job;
  });
}

int start(const Invocation& call) {
  if (config::read_options(call.settings).auto_share && call.settings.asked("share")) {
    throw Error("--share auto depends on the number of ranks",
                "give it to `gpuseat run`, or give a percentage here");
  }
  if (spans_nodes(call)) {
    const EveryNode holders = on_every_node(call, "hold");
    print_to_errors(finish(call, on_every_node(call, "await"), holders));
    if (scheduler::backend(rank::find_job(call.env).scheduler).facts().holds_own_node) return 0;
  }
  launch::Launch launch = prepare(call);
  daemons::hold_daemons(launch, daemons::natural_holder(launch));
  if (launch.plan.daemons.front().foreign && daemons::held_daemons(launch).empty()) {
    say("note", sformat("an MPS daemon is already running at {}, and `gpuseat run` will use it",
                        quoted(launch.plan.daemons.front().directory)));
  }
  say_warnings(launch.plan);
  return 0;
}

int hold(const Invocation& call) {
  const launch::Launch launch = prepare(call);
  // Asked again: the first holder's step has the daemons, and a second would only take a place in the queue.
  const bool held = daemons::held_daemons(launch).size() == launch.plan.daemons.size();
  if (held) {
    daemons::hold_daemons(launch, os::own_process());
  } else {
    daemons::hold_until_stopped(launch);
  }
  return 0;
}

int await(const Invocation& call) {
  launch::Launch launch = prepare(call);
  const os::Deadline deadline = deadline_for(call, 30);
  const std::size_t wanted = launch.plan.daemons.front().foreign ? 0 : launch.plan.daemons.size();
  for (os::Backoff backoff; daemons::held_daemons(launch).size() < wanted;) {
    if (!backoff.wait(deadline))
      throw Error("MPS did not become ready",
                  "try `gpuseat mps start` on this node, or a longer --mps-timeout");
  }
  // Returns only when the limits are set as well.
  daemons::hold_daemons(launch, os::own_process());
  say_warnings(launch.plan);
  return 0;
}

int stop(const Invocation& call) {
  if (spans_nodes(call)) {
    print_to_errors(finish(call, on_every_node(call, "stop")));
    return 0;
  }
  const mps::Keepers keepers = own_keepers(call);
  keepers.sweep();
  const std::vector<mps::KeeperStatus> held = chosen_holds(call);
  const Ints left = keepers.stop(held);
  for (int i = 0; i < length(held); ++i) {
    if (left[i] < 0) {
      throw Error(sformat("the keeper of the MPS daemon on GPU {} gives no answer", held[i].daemon.label),
                  "end this user's gpuseat-keeper process");
    }
    if (left[i] == 0) continue;
    say("warning", sformat("the MPS daemon on GPU {} is still in use, and stops when its last client has "
                           "ended; `gpuseat mps status` lists them",
                           held[i].daemon.label));
  }
  return 0;
}

int status(const Invocation& call) {
  if (spans_nodes(call)) {
    const std::string from_launcher =
        sformat("{}:", scheduler::backend(rank::find_job(call.env).scheduler).facts().launcher);
    for (const std::string& line : split(trim(finish(call, on_every_node(call, "status"))), '\n')) {
      const bool remark =
          call.settings.is_on("json") ? !line.starts_with('{') : line.starts_with(from_launcher);
      remark ? print_to_errors(line + "\n") : print(line + "\n");
    }
    return 0;
  }
  const std::string job = rank::find_job(call.env).name();
  const auto shown = [&](const mps::KeeperStatus& keeper) {
    return job.empty() || keeper.daemon.scope.job == job;
  };
  std::vector<mps::KeeperStatus> keepers = filtered(own_keepers(call).all(), shown);
  const auto order = [](const mps::KeeperStatus& keeper) {
    return std::tuple(keeper.daemon.scope.job, keeper.daemon.label.size(), keeper.daemon.label);
  };
  std::sort(keepers.begin(), keepers.end(),
            [&](const auto& one, const auto& other) { return order(one) < order(other); });
  const auto view = call.settings.is_on("json") ? report::mps_json : report::mps_table;
  print(view(mps::inspect(keepers, call.env), os::host_name()));
  return 0;
}

int env(const Invocation& call) {
  const std::vector<mps::KeeperStatus> held = chosen_holds(call);
  if (held.empty())
    throw Error("no daemon of `gpuseat mps start` is running for these GPUs",
                "run `gpuseat mps start` first");
  if (held.size() > 1) {
    throw Error(sformat("a program can attach to one daemon, and {} are running", held.size()),
                "choose one with --gpus, start one for all with `gpuseat mps start --visible all`, or use "
                "`gpuseat run`");
  }
  const mps::DaemonSpec& daemon = held.front().daemon;
  std::string mask = daemon.mask;
  // Without UUIDs a daemon counts all of the job's GPUs, and a client names its own among them.
  if (to_int(split(mask, ',').front())) {
    Options options = config::read_options(call.settings);
    options.gpus = split(daemon.label, ',');
    options.gpus_per_rank = length(options.gpus);
    const Plan plan = daemons::prepare_daemons(options, call.env).plan;
    mask = placement::seat_environment(plan, 0, call.env)["CUDA_VISIBLE_DEVICES"].value_or(mask);
  }
  print(sformat("export {}={}\nexport CUDA_VISIBLE_DEVICES={}\n", placement::kPipeVariable,
                shell_word(daemon.directory), shell_word(mask)));
  return 0;
}

constexpr config::OptionSpecs kAllNodes = config::OptionSpecs(kMpsOptions).first(1);
constexpr auto kMpsCommands = std::to_array<Command>({
    {"mps start", "Start MPS on the job's GPUs, for several steps or a shell",
     "gpuseat mps start [--all-nodes] [OPTIONS]", kAllNodes, false, start, false,
     "gpus exclude-gpus vendor gpus-per-rank visible share share-unchecked mem-limit profile "
     "topology mps-log-dir mps-timeout runtime-dir config site"},
    {"mps stop", "Stop what `mps start` started", "gpuseat mps stop [--all-nodes] [--gpus LIST]", kAllNodes,
     false, stop, false, kFindingOptions},
    {"mps status", "List MPS servers, their clients, shares and faults",
     "gpuseat mps status [--all-nodes] [--json]", kMpsOptions, false, status, false,
     "mps-timeout runtime-dir config site"},
    {"mps env",
     "Print the variables that attach a program to that daemon",
     "eval \"$(gpuseat mps env [--gpus GPU])\"",
     {},
     false,
     env,
     false,
     kFindingOptions},
    {"mps hold", "", "", {}, false, hold},
    {"mps await", "", "", {}, false, await},
});

}  // namespace

std::span<const Command> mps_commands() { return kMpsCommands; }

}  // namespace gpuseat::cli
