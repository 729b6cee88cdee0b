#include "doctor/facts.h"

#include <map>

#include "base/error.h"
#include "gpu/interposer.h"
#include "gpu/nvml_library.h"
#include "launch/launch.h"
#include "monitor/snapshot.h"
#include "mps/control.h"
#include "mps/inspect.h"
#include "mps/survey.h"
#include "os/files.h"
#include "placement/seat_environment.h"
#include "placement/sharing.h"
#include "rank/job_cores.h"

namespace gpuseat::doctor {
namespace {

using placement::kShareVariable;

FoundLibraries find_libraries(Environment env) {
  env.apply(gpu::without_interposer(env));
  FoundLibraries found;
  const Strings loader_path = split(env.get("LD_LIBRARY_PATH"), ':');
  for (const std::string& directory : loader_path) {
    if (!os::exists(directory + "/libcuda.so.1")) continue;
    const std::string real = os::real_path(directory + "/libcuda.so.1");
    if (contains(real, "/stubs/")) found.stub_driver = directory;
    found.own_driver = contains(real, "/compat");
    break;
  }
  Strings places = loader_path;
  for (const char* home : {"CUDA_HOME", "CUDA_PATH"}) {
    if (!env.get(home).empty()) places.push_back(env.get(home) + "/lib64");
  }
  constexpr std::string_view kRuntime = "libcudart.so.";
  for (const std::string& directory : places) {
    for (const std::string& name : os::list_directory(directory)) {
      const auto major = name.starts_with(kRuntime) ? to_int(name.substr(kRuntime.size())) : std::nullopt;
      if (major && !found.runtime) found.runtime = {*major, directory};
    }
  }
  return found;
}

void add_own_shares(Facts& facts) {
  const Ints gpus = facts.gpus.allocation.positions();
  const Options& options = facts.here.options;
  const std::string inherited = facts.here.around.env.get(kShareVariable);
  if (!inherited.empty())
    facts.shares.push_back(
        {to_double(inherited).value_or(0), sformat("{}={}", kShareVariable, quoted(inherited)), gpus});
  if (options.share)
    facts.shares.push_back(
        {static_cast<double>(*options.share), sformat("{} {}", options.share_origin, *options.share), gpus});
}

void add_daemons_shares(Facts& facts, const mps::Keepers& keepers) {
  const Ints all = facts.gpus.allocation.positions();
  const auto add = [&](std::optional<double> share, const std::string& directory) {
    if (!share || *share >= 100) return;
    facts.shares.push_back(
        {*share, sformat("the share of {} that the MPS daemon at {} imposes", *share, quoted(directory)),
         all});
  };
  if (facts.mps.foreign) add(facts.mps.foreign->default_share, facts.mps.foreign->directory);
  for (const mps::DaemonState& daemon : mps::inspect(keepers.all(), facts.here.around.env)) {
    for (const mps::ServerState& server : daemon.servers) {
      if (daemon.ours &&
          !(facts.mps.foreign && facts.mps.foreign->directory == daemon.keeper.daemon.directory))
        add(server.share, daemon.keeper.daemon.directory);
    }
  }
}

void add_running(Facts& facts) {
  const Node& node = facts.here.node;
  const Ints gpus = facts.gpus.allocation.positions();
  const monitor::Snapshot snapshot = monitor::GpuWatcher(node, gpus, "").look();
  Crowd crowd;
  std::map<int, int> occupant_of;
  for (int i = 0; i < length(gpus); ++i) {
    if (snapshot.gpus[i].problem == gpu::failure_text(gpu::nvml::kGpuIsLost))
      facts.lost_gpus.push_back(gpus[i]);
    for (const monitor::ProcessView& process :
         snapshot.gpus[i].processes.value_or(std::vector<monitor::ProcessView>())) {
      if (process.on_gpu.role == gpu::Role::kServer) continue;
      const int pid = process.on_gpu.pid;
      const Environment env = os::process_environment(pid).value_or(Environment());
      const std::string name =
          sformat("process {}{}", pid, process.name.empty() ? "" : sformat(" ({})", process.name));
      const bool client = process.on_gpu.role == gpu::Role::kClient;
      // A sandbox can give all of its processes one number.
      if (!occupant_of.contains(pid) || holds(crowd.occupants[occupant_of[pid]].gpus, gpus[i])) {
        occupant_of[pid] = length(crowd.occupants);
        crowd.occupants.push_back(
            {name, {}, process.cpus, client, openmp_threads(env), monitor::cpus_outside_seat(pid)});
      }
      crowd.occupants[occupant_of[pid]].gpus.push_back(gpus[i]);
      if (const auto share = to_double(env.get(kShareVariable)); share && client)
        facts.shares.push_back({*share, sformat("the share of {} of {}", *share, name), {gpus[i]}});
    }
  }
  facts.crowds.push_back(crowd);
}

/// Shares are judged apart, and must not keep the rest from being looked at.
void add_planned(Facts& facts, const Node& node) {
  const launch::Situation& here = facts.here;
  Options options = here.options;
  options.share_unchecked = true;
  MpsFacts mps = facts.mps;
  if (facts.described() && !mps.control_program) mps.control_program = mps::kControlProgram;
  const bool could_use_mps = options.mps != MpsMode::kOff && (mps.control_program || mps.foreign);
  const Plan plan =
      launch::decide(node, {here.around, here.job, here.who, options}, mps, {}, here.who.size == 1);
  if (!options.ranks && here.who.size == 1) return;
  Crowd crowd{.planned = true};
  for (const int rank : plan.known_ranks()) {
    const Seat& seat = plan.seats[rank];
    Environment env = here.around.env;
    env.apply(placement::seat_environment(plan, rank, env));
    const Ints gpus = filtered(seat.gpus, [&](int at) { return at < length(here.node.gpus); });
    const bool nvidia = !gpus.empty() && here.node.gpus[gpus.front()].vendor == Vendor::kNvidia;
    crowd.occupants.push_back(
        {sformat("rank {}", rank), gpus, seat.cpus, could_use_mps && nvidia, openmp_threads(env)});
  }
  facts.crowds.push_back(crowd);
}

}  // namespace

std::optional<int> openmp_threads(const Environment& env) {
  const std::string levels = env.get("OMP_NUM_THREADS");
  return to_int(trim(levels.substr(0, levels.find(','))));
}

Facts gather_facts(const Options& options, const Environment& env) {
  Facts facts{launch::look_at_node(options, env)};
  launch::Situation& here = facts.here;
  const Node as_found = here.node;
  Remarks unheard;
  facts.driver_failure = gpu::driver_failure();
  facts.libraries = find_libraries(env);
  facts.mps = mps::survey(env, unheard);
  facts.gpus = rank::examine_job_gpus(here.node, here.caller(),
                                      facts.mps.foreign ? facts.mps.foreign->mask : std::nullopt, unheard);
  facts.refusal = here.identity_problem;
  add_own_shares(facts);
  add_running(facts);
  try {
    if (os::exists(os::RuntimeDirectory(options.runtime_parent).path())) {
      const os::Descriptor lock = os::RuntimeDirectory(options.runtime_parent).lock(os::Sharing::kShared);
      facts.stale_directories = mps::Keepers({options.runtime_parent}).stale();
    }
    add_daemons_shares(facts, mps::Keepers({options.runtime_parent}));
    facts.cpus = rank::find_job_cores(here.node, here.caller(), unheard).pool;
    add_planned(facts, as_found);
  } catch (const Error& error) {
    if (facts.refusal.empty()) facts.refusal = error.what();
  }
  return facts;
}

}  // namespace gpuseat::doctor
