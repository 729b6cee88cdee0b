#include "launch/launch.h"

#include "base/error.h"
#include "gpu/interposer.h"
#include "launch/attachment.h"
#include "launch/neighbours.h"
#include "launch/part_server.h"
#include "launch/share_records.h"
#include "mps/control.h"
#include "mps/survey.h"
#include "os/spawn.h"
#include "placement/gpu_selection.h"
#include "placement/seating.h"
#include "rank/job_cores.h"
#include "scheduler/backend.h"
#include "topology/discovery.h"

namespace gpuseat::launch {
namespace {

Node find_node(const Launch& launch, const Options& options, Purpose purpose) {
  const topology::TopologySource source{options.topology,
                                        purpose != Purpose::kShow || options.topology.empty()};
  if (purpose < Purpose::kWholeNode) return topology::discover(source);
  return topology::discover_cached(source, os::RuntimeDirectory(options.runtime_parent), launch.env,
                                   launch.job.name());
}

MpsFacts find_mps(const Launch& launch, const Node& node, const Options& options, Purpose purpose,
                  Remarks& remarks) {
  const auto is_nvidia = [](const Gpu& gpu) { return gpu.vendor == Vendor::kNvidia; };
  if (std::none_of(node.gpus.begin(), node.gpus.end(), is_nvidia) || options.gpus_per_rank == 0) return {};
  // A login node's lack of MPS says nothing about the node in the file.
  const bool is_described = purpose == Purpose::kShow && !options.topology.empty();
  MpsFacts facts =
      is_described ? MpsFacts{.control_program = mps::kControlProgram} : mps::survey(launch.env, remarks);
  facts.has_interposer = gpu::has_interposer();
  if (is_described) return facts;
  if (facts.foreign && !facts.foreign->mask)
    facts.foreign->mask = scheduler::backend(launch.job.scheduler).mps_mask(launch.env);
  if (options.mps != MpsMode::kOff)
    facts.held = mps::Keepers({options.runtime_parent}).held_keys(launch.job.name());
  return facts;
}

int one_rank_for_each_gpu(const Node& node, const Options& options, GpuAllocation gpus) {
  Remarks unheard;
  placement::select_gpus(node, options, gpus, unheard);
  if (!options.map_gpu.empty()) return length(options.map_gpu);
  const int each = options.profile && !gpus.gpus.empty() ? options.profile->per_gpu : 1;
  return std::clamp(length(gpus.gpus) / std::max(1, options.gpus_per_rank.value_or(1)) * each, 1, kMostRanks);
}

/// Whether this process plans for ranks that it starts itself, or only shows, rather than being one of them.
bool plans_for_all(const Launch& launch, const Options& options, Purpose purpose) {
  const rank::Identity& who = launch.who;
  if (who.size == 1) return options.ranks || purpose == Purpose::kShow || purpose == Purpose::kWholeNode;
  if (options.ranks && options.ranks != who.size) {
    throw Error(
        sformat("-n {} contradicts {}, which started {} on this node", *options.ranks,
                who.launcher == nullptr ? "--local-size" : who.launcher->name, counted(who.size, "rank")),
        "leave out -n, or start gpuseat once on each node");
  }
  return false;
}

/// The cores that one process has are all its ranks', whoever bound it.
void share_out_own_cores(CoreAllocation& cores, const Options& options, int ranks) {
  if (!cores.keep) return;
  cores.common = cores.pool;
  cores.keep = options.keep_cpus;
  cores.kept.assign(cores.keep ? ranks : 0, cores.pool);
}

/// Each program of `mpirun A : B` works out the whole node's plan from its own options.
void warn_of_split_plan(const rank::Identity& who, const Options& options, const Environment& env,
                        Remarks& remarks) {
  if (who.launcher == nullptr || who.size == 1 || options.gpus_per_rank != 0 ||
      !(env.number(who.launcher->programs) > 1))
    return;
  remarks.warnings.push_back(
      {"split-plan",
       "this launch has several programs, and those with GPUs do not know that this one's ranks have none, "
       "so "
       "cards may idle and cores collide",
       "give every program the same --map-gpu, such as 'auto*4,none*12', in place of --gpus-per-rank 0"});
}

/// An MPI that does not know the scheduler starts all ranks where it is, and reports no fault.
void warn_of_one_node(const rank::Caller& caller, Remarks& remarks) {
  const rank::Identity& who = caller.who;
  if (caller.job.scheduler == rank::Scheduler::kNone || who.size == 1 ||
      who.has(rank::Launcher::kRanksPickGpu) || who.launcher == nullptr ||
      caller.around.env.number(who.launcher->world.substr(who.launcher->world.rfind(' ') + 1)) != who.size ||
      caller.around.env.has(rank::kSeatLaunchVariable))
    return;
  const scheduler::Backend& backend = scheduler::backend(caller.job.scheduler);
  const Strings slots = backend.slot_hosts(caller.around);
  const int here = scheduler::slots_here(slots, caller.around.host);
  if (here == 0 || here == length(slots) || who.size <= here) return;
  const std::string_view wrapper = backend.facts().mpi_wrapper;
  remarks.warnings.push_back(
      {"one-node",
       sformat("all {} are on this node, where the job has {}, and its other nodes are idle",
               counted(who.size, "rank"), counted(here, "slot")),
       wrapper.empty() ? sformat("use an MPI that was built for {}", backend.advice().title)
                       : sformat("write `gpuseat {}` before the launcher", wrapper)});
}

void warn_of_order(Plan& plan) {
  const programs::Requirements& program = plan.allocation.program;
  if (!program.has(programs::kStartsRanks) || program.has(programs::kSeatsRanks)) return;
  const std::string_view launcher = program.who(programs::kStartsRanks);
  plan.remarks.warnings.push_back(
      {"launcher-order", sformat("{} comes after gpuseat, so its ranks get no seats of their own", launcher),
       sformat("write `gpuseat run --` between {} and the program", launcher)});
}

int settle_rank(const Launch& launch, const Options& options, Purpose purpose) {
  if (launch.who.rank || purpose != Purpose::kRun) return launch.who.rank.value_or(0);
  return claim_local_rank(options, launch.job.name(), launch.who.size);
}

}  // namespace

Plan decide(Node node, const rank::Caller& caller, MpsFacts mps, Remarks remarks, bool for_all) {
  const rank::Identity& who = caller.who;
  const Options& options = caller.options;
  if (who.launcher != nullptr) {
    remarks.reasons.push_back(
        sformat("{} made this local rank {} of {}", who.launcher->name, who.rank.value_or(0), who.size));
  }
  rank::JobGpus gpus =
      rank::find_job_gpus(node, caller, mps.foreign ? mps.foreign->mask : std::nullopt, remarks);
  if (mps.foreign) mps.foreign->gpus = gpus.daemon_gpus;

  Allocation allocation;
  allocation.gpus = std::move(gpus.allocation);
  allocation.cores = rank::find_job_cores(node, caller, remarks);
  allocation.remarks = std::move(remarks);
  allocation.ranks_pick_gpu = who.has(rank::Launcher::kRanksPickGpu);
  allocation.program = programs::recognise(options.command, options.programs, caller.around.env.get("PATH"));
  if (for_all) {
    allocation.ranks = options.ranks ? *options.ranks : one_rank_for_each_gpu(node, options, allocation.gpus);
    share_out_own_cores(allocation.cores, options, allocation.ranks);
  } else {
    warn_of_split_plan(who, options, caller.around.env, allocation.remarks);
    warn_of_one_node(caller, allocation.remarks);
    allocation.ranks = who.size;
    allocation.own_rank = who.rank.value_or(0);
    allocation.has_all_ranks = allocation.program.has(programs::kIdleLeader) &&
                               rank::find_world(who, caller.around.env).size == who.size;
  }
  return placement::make_plan(std::move(node), options, std::move(allocation), std::move(mps),
                              caller.around.env);
}

Launch reseat(const Launch& launch, int ranks, const Options& options) {
  Allocation allocation = launch.plan.allocation;
  allocation.ranks = ranks;
  allocation.gpus.gpus = launch.plan.job_gpus;
  if (allocation.cores.keep) allocation.cores.kept.assign(ranks, allocation.cores.pool);
  Launch next{
      placement::make_plan(launch.plan.node, options, std::move(allocation), launch.plan.mps, launch.env),
      launch.env,
      launch.job,
      launch.who,
      launch.host,
      launch.starts_tasks,
      launch.server_group};
  locate_daemons(next);
  return next;
}

Launch prepare(const Options& options, const Environment& inherited, Purpose purpose) {
  // As the driver would see it.
  Environment env = inherited;
  gpu::respell_mask(env, driver::Spelling::kUuids);
  rank::Surroundings around = rank::look_around(env);
  if (purpose >= Purpose::kWholeNode || options.topology.empty()) scheduler::add_confinement(around);
  scheduler::allow_questions(around, purpose == Purpose::kRun
                                         ? std::optional(os::RuntimeDirectory(options.runtime_parent))
                                         : std::nullopt);

  Launch launch{{}, env, rank::find_job(env), {}, around.host};
  if (purpose != Purpose::kShow || !options.ranks) launch.who = rank::identify(around, launch.job, options);
  const bool for_all = plans_for_all(launch, options, purpose);
  launch.who.rank = settle_rank(launch, options, purpose);

  Node node = find_node(launch, options, purpose);
  apply_share_records(node, env);
  Remarks remarks;
  MpsFacts mps = find_mps(launch, node, options, purpose, remarks);
  launch.plan = decide(std::move(node), {around, launch.job, launch.who, options}, std::move(mps),
                       std::move(remarks), for_all);
  launch.starts_tasks = for_all && (purpose == Purpose::kWholeNode || launch.plan.seats.size() > 1);
  // PMI_FD is one, and Hydra leaves others open that no variable names.
  if (launch.starts_tasks && rank::is_launched(env)) os::close_sockets_on_exec();
  launch.server_group = server_group(options, env);
  if (purpose != Purpose::kWholeNode) warn_of_order(launch.plan);
  locate_daemons(launch);
  return launch;
}

}  // namespace gpuseat::launch
