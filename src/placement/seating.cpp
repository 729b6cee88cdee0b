#include "placement/seating.h"

#include "base/error.h"
#include "placement/core_choice.h"
#include "placement/gpu_selection.h"
#include "placement/nearness.h"
#include "placement/nic_choice.h"
#include "placement/seat_environment.h"
#include "placement/sharing.h"
#include "placement/tiles.h"
#include "rank/gpu_mask.h"

namespace gpuseat::placement {
namespace {

/// Rank i takes entries i * each, i * each + 1 and so on, going round.
GpuSets in_turn(const Ints& gpus, int ranks, int each) {
  GpuSets sets(ranks);
  for (int i = 0; i < ranks * each; ++i) sets[i / each].push_back(gpus[i % length(gpus)]);
  return sets;
}

/// A rank cannot see what the others were handed, unless every GPU of the node went to a different rank.
/// Then all ranks agree on the seat that goes with each GPU. Otherwise cores go by rank.
GpuSets around_handed_gpus(const Plan& plan) {
  const Allocation& allocation = plan.allocation;
  const Ints own = allocation.gpus.positions();
  const Node& node = plan.node;
  Ints all = filtered(first_numbers(length(node.gpus)),
                      [&](int at) { return node.gpus[at].vendor == node.gpus[own[0]].vendor; });
  if (!allocation.gpus.handed_apart || own.size() != 1 || length(all) != allocation.ranks)
    return GpuSets(allocation.ranks);
  std::swap(all[allocation.own_rank.value_or(0)], all[position(all, own[0])]);
  return in_turn(all, allocation.ranks, 1);
}

std::optional<int> checked_gpus_per_rank(const Plan& plan, const Ints& gpus) {
  const auto per_rank = plan.options.gpus_per_rank;
  if (per_rank > length(gpus)) {
    throw Error(sformat("--gpus-per-rank {} asks for more than the {} that the job has here", *per_rank,
                        counted(gpus.size(), "GPU")),
                sformat("ask for {} or fewer", gpus.size()));
  }
  if (std::none_of(gpus.begin(), gpus.end(), [&](int at) { return plan.node.gpus[at].is_mig(); }))
    return per_rank;
  if (per_rank > 1) throw Error("a process can use only one MIG instance", "leave out --gpus-per-rank");
  return 1;
}

/// The ranks that the map leaves open are spread over the GPUs that it does not name, or else over all.
GpuSets by_map(const Plan& plan, GpuRequest request) {
  const auto mapped = mapped_gpus(plan.node, plan.options, plan.allocation.gpus);
  GpuSets sets(request.ranks);
  Ints open;
  Ints unnamed = request.gpus;
  for (int rank = 0; rank < length(sets); ++rank) {
    const auto& entry = mapped[rank % length(mapped)];
    if (!entry) open.push_back(rank);
    sets[rank] = entry.value_or(Ints());
    for (const int gpu : sets[rank]) std::erase(unnamed, gpu);
  }
  if (open.empty()) return sets;
  request.ranks = length(open);
  if (!unnamed.empty()) request.gpus = unnamed;
  GpuSets chosen = spread_over_gpus(plan.node, request, plan.allocation.cores.common);
  for (int i = 0; i < length(open); ++i) sets[open[i]] = std::move(chosen[i]);
  return sets;
}

/// A program that numbers the node's GPUs itself must see them all, or it opens a device that is not there.
Visibility choose_visibility(Plan& plan, const Environment& env) {
  const Allocation& allocation = plan.allocation;
  const int gpus = length(allocation.gpus.gpus);
  if (plan.options.visible) return *plan.options.visible;
  if (allocation.ranks_pick_gpu) return Visibility::kKeep;
  if (!allocation.own_rank || allocation.ranks == 1 || gpus < 2 || allocation.gpus.handed_of ||
      plan.options.gpus_per_rank > 1)
    return Visibility::kOwn;
  const programs::Requirements& program = allocation.program;
  // A script that copies the launcher's local rank into LOCAL_RANK does so for PyTorch.
  const bool by_rank = program.has(programs::kPicksByRank) || env.number("LOCAL_RANK") == allocation.own_rank;
  if (!program.has(programs::kPicksInTurn) && !(by_rank && allocation.ranks <= gpus)) {
    if (program.may_pick_gpu != nullptr && !program.has(programs::kPicksByRank)) {
      plan.remarks.warnings.push_back(
          {"may-pick-gpu",
           sformat("each rank sees only its own GPU, and {} fails if it chooses one by its local rank",
                   program.may_pick_gpu->name),
           "pass --visible keep if it does, and --visible own if it does not"});
    }
    return Visibility::kOwn;
  }
  plan.remarks.reasons.push_back(
      sformat("{} chooses its GPU by its local rank, so every rank sees all of the job's",
              program.who(programs::kPicksByRank | programs::kPicksInTurn)));
  return Visibility::kKeep;
}

/// LOCAL_RANK is no reason: a stale 0 shows in rank 0 alone, and all ranks must deal the GPUs alike.
bool program_picks_gpu(const Plan& plan) {
  return plan.visible == Visibility::kKeep &&
         (plan.options.visible || plan.allocation.ranks_pick_gpu ||
          plan.allocation.program.has(programs::kPicksByRank | programs::kPicksInTurn));
}

bool keeps_the_mask(const Plan& plan) {
  const auto& gpus = plan.allocation.gpus.gpus;
  return !gpus.empty() && holds<std::string>(plan.options.kept_variables,
                                             rank::mask_variable(plan.node.gpus[gpus.front().at].vendor));
}

GpuSets choose_gpus(Plan& plan) {
  const Allocation& allocation = plan.allocation;
  const Ints gpus = allocation.gpus.positions();
  Strings& reasons = plan.remarks.reasons;
  if (gpus.empty()) return GpuSets(allocation.ranks);
  const GpuRequest request{allocation.ranks, gpus, checked_gpus_per_rank(plan, gpus),
                           plan.options.cores_per_rank};
  if (allocation.gpus.handed_of) {
    if (!plan.options.map_gpu.empty()) {
      throw Error("--map-gpu cannot move GPUs that the scheduler handed to single ranks",
                  "ask for GPUs per node, with --gpu-bind=none");
    }
    reasons.emplace_back("GPUs that the scheduler handed to a rank are not dealt again");
    return around_handed_gpus(plan);
  }
  if (!plan.options.map_gpu.empty()) {
    reasons.emplace_back("--map-gpu says which GPU each rank gets");
    return by_map(plan, request);
  }
  if (program_picks_gpu(plan) && allocation.ranks > 1) {
    reasons.emplace_back("the mask is kept, so each rank is seated at the GPU that its local rank picks");
    const int leaders = allocation.program.has(programs::kIdleLeader) && allocation.has_all_ranks ? 1 : 0;
    GpuSets sets = in_turn(gpus, allocation.ranks - leaders, request.per_rank.value_or(1));
    sets.insert(sets.begin(), leaders, Ints());
    return sets;
  }
  if (!allocation.cores.kept.empty()) {
    reasons.emplace_back("each rank gets the GPU nearest to its cores, as far as balance allows");
    return nearest_gpus(plan.node, request, allocation.cores.kept);
  }
  reasons.push_back(sformat("{} go evenly over {}, in the order of the GPUs' cores",
                            counted(allocation.ranks, "rank"), counted(gpus.size(), "GPU")));
  return spread_over_gpus(plan.node, request, allocation.cores.common);
}

void fill_seats(Plan& plan, GpuSets gpus) {
  const Allocation& allocation = plan.allocation;
  const CoreAllocation& owned = allocation.cores;
  const std::vector<Core> cores = cores_within(plan.node, owned.pool);
  std::vector<Ints> hands;
  if (owned.keep && plan.options.cores_per_rank) {
    plan.remarks.warnings.push_back(
        {"cores-kept",
         "--cores-per-rank has no effect, since the ranks keep the cores that the launcher gave them",
         "use " + owned.unbind_flag});
  }
  if (!owned.keep && !cores.empty()) {
    hands = divide_cores(plan.node, cores, gpus, plan.options.cores_per_rank, plan.options.near_cores_only);
  }
  if (allocation.gpus.handed_of) {
    Ints& own = gpus[allocation.own_rank.value_or(0)] = allocation.gpus.positions();
    own.resize(checked_gpus_per_rank(plan, own).value_or(length(own)));
  }
  plan.seats.resize(gpus.size());
  IdSet near;
  for (int rank = 0; rank < length(gpus); ++rank) {
    Seat& seat = plan.seats[rank];
    seat.gpus = std::move(gpus[rank]);
    if (rank == 0 || seat.gpus != plan.seats[rank - 1].gpus) near = near_cpus(plan.node, seat.gpus);
    if (!hands.empty()) {
      for (const int core : hands[rank]) add_core(seat, cores[core], near);
    } else {
      for (const Core& core : owned.kept.empty() ? cores : cores_within(plan.node, owned.kept[rank]))
        add_core(seat, core, near);
    }
  }
}

void explain_cores(Plan& plan) {
  const int cores = plan.node.cores_touching(plan.allocation.cores.pool);
  const int ranks = plan.allocation.ranks;
  if (plan.allocation.cores.keep || cores == 0) return;
  Strings& reasons = plan.remarks.reasons;
  const int each = core_budget(cores, ranks, plan.options.cores_per_rank).each;
  reasons.push_back(ranks > cores ? sformat("{} ranks share {} evenly", ranks, counted(cores, "core"))
                                  : sformat("each rank gets {}{} of the {}",
                                            plan.options.near_cores_only ? "up to " : "", each,
                                            counted(cores, "core")));
  int used = 0;
  int near = 0;
  for (const int rank : plan.known_ranks()) {
    used += plan.seats[rank].cores;
    near += plan.seats[rank].near_cores;
  }
  if (plan.allocation.gpus.gpus.empty()) return;
  reasons.push_back(
      near == used
          ? "every core is near its rank's GPU"
          : sformat("{} of the {} cores given out are near their rank's GPU; the rest are the nearest left",
                    near, used));
}

void warn_of_far_gpus(Plan& plan) {
  const CoreAllocation& cores = plan.allocation.cores;
  if (plan.node.cores.empty()) return;
  const Ints known = plan.known_ranks();
  // Where cores are fixed, or go by rank, a far GPU is the launcher's doing.
  const bool by_launcher = (cores.keep && !cores.unbind_flag.empty()) || plan.allocation.gpus.handed_of;
  Ints far;
  for (const int rank : known) {
    const Seat& seat = plan.seats[rank];
    for (const int gpu : seat.gpus) {
      if (by_launcher ? seat.near_cores == 0 : !plan.node.gpus[gpu].at.near_cpus.intersects(cores.pool))
        intern(far, gpu);
    }
  }
  if (far.empty()) return;
  const bool seen_by_all = known.size() == plan.seats.size() && cores.common == cores.pool;
  Warnings& warnings = seen_by_all || !cores.kept.empty() ? plan.remarks.warnings : plan.remarks.own_warnings;
  if (by_launcher) {
    warnings.push_back(
        {"far-cores", "a rank is on cores far from its GPU",
         "let gpuseat choose, with " + (plan.allocation.gpus.unhand_flags.empty()
                                            ? cores.unbind_flag
                                            : std::string(plan.allocation.gpus.unhand_flags))});
  } else {
    warnings.push_back({"far-gpu",
                        sformat("GPU {} is far from every core that the job may use ({})",
                                plan.node.gpu_labels(far), cores.pool.list()),
                        "ask for cores among " + near_cpus(plan.node, far).list()});
  }
}

/// Any of the cards may be another job's.
void refuse_ungranted_gpus(const GpuAllocation& gpus) {
  if (gpus.is_uncounted)
    throw Error("the scheduler does not answer how many of this node's GPUs are the job's",
                "try again, or name the job's with --gpus");
  if (!gpus.granted_count || length(gpus.gpus) <= *gpus.granted_count) return;
  throw Error(sformat("the scheduler granted {} of the {} here, and does not say which", *gpus.granted_count,
                      counted(gpus.openable, "GPU")),
              sformat("name the job's with --gpus, or {}", gpus.whole_nodes));
}

}  // namespace

void add_core(Seat& seat, const Core& core, const IdSet& near) {
  seat.cpus |= core.cpus;
  ++seat.cores;
  if (core.numa >= 0) seat.numa.add(core.numa);
  if (!core.cpus.intersects(near)) return;
  seat.near_cpus |= core.cpus;
  ++seat.near_cores;
}

Plan make_plan(Node node, const Options& options, Allocation allocation, MpsFacts mps,
               const Environment& env) {
  Plan plan;
  plan.remarks = std::exchange(allocation.remarks, {});
  plan.remarks.warnings.insert(plan.remarks.warnings.begin(), node.warnings.begin(), node.warnings.end());
  split_into_tiles(node, options, allocation, plan.remarks);
  plan.job_gpus = allocation.gpus.gpus;
  select_gpus(node, options, allocation.gpus, plan.remarks);
  refuse_ungranted_gpus(allocation.gpus);
  plan.node = std::move(node);
  plan.options = options;
  plan.allocation = std::move(allocation);
  plan.mps = std::move(mps);
  if (keeps_the_mask(plan)) plan.options.visible = Visibility::kKeep;
  plan.visible = choose_visibility(plan, env);

  fill_seats(plan, choose_gpus(plan));
  explain_cores(plan);
  warn_of_far_gpus(plan);
  if (options.choose_nic) choose_nics(plan.node, plan.seats);
  remark_on_far_nics(plan);
  plan_sharing(plan, env);
  check_environment(plan, env);
  return plan;
}

}  // namespace gpuseat::placement
