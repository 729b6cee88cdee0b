#include "placement/seat_threads.h"

#include "placement/nearness.h"
#include "scheduler/backend.h"

namespace gpuseat::placement {
namespace {

constexpr const char* kThreads = "OMP_NUM_THREADS";

/// PBS sets the variable to a whole chunk's cores, and an outer gpuseat to its seat's. Neither is the user's
/// wish.
std::optional<int> unchosen_threads(const Environment& env) {
  if (!env.has(kThreads)) return std::nullopt;
  const bool unchosen = env.get(kThreads) == env.get("GPUSEAT_SEAT_THREADS") ||
                        scheduler::backend(scheduler::find_job(env).scheduler).set_the_threads(env);
  return unchosen ? env.number(kThreads) : std::nullopt;
}

bool user_chose_threads(const Environment& env) {
  return !env.get(kThreads).empty() && !unchosen_threads(env);
}

int fitting_threads(const Plan& plan, const Seat& seat, const Environment& env) {
  int threads = std::min(seat.cores, unchosen_threads(env).value_or(seat.cores));
  if (const auto granted = plan.allocation.cores.granted_count; granted && !plan.options.cores_per_rank)
    threads = std::min(threads, *granted / plan.allocation.ranks);
  return std::max(threads, 1);
}

/// Whether a program that goes by the machine's CPUs, and not by its affinity, would find the same.
bool has_whole_node(const Plan& plan, const Seat& seat) { return seat.cpus == plan.node.cpus(); }

/// Without -ntmpi, mdrun takes OMP_NUM_THREADS only with PME on its one GPU, which only -pme gpu makes sure
/// of.
bool may_refuse_threads(const Seat& seat, const programs::Requirements& program) {
  return program.has(programs::kThreadRanks) || (program.has(programs::kPmeOnGpu) && seat.gpus.size() != 1);
}

bool takes_the_variable(const Plan& plan, const Seat& seat, const programs::Requirements& program) {
  if (program.has(programs::kReadsOurThreads)) return true;
  if (program.has(programs::kOwnThreads)) return false;
  if (program.has(programs::kOwnThreadsAlone) && plan.seats.size() == 1) return false;
  if (program.has(programs::kPmeOnGpu) && has_whole_node(plan, seat)) return false;
  return !may_refuse_threads(seat, program);
}

}  // namespace

void add_threads(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                 const Environment& env, EnvironmentChanges& changes) {
  if (seat.cores == 0) return;
  if (!user_chose_threads(env)) {
    int threads = std::max(fitting_threads(plan, seat, env) / program.thread_ranks, 1);
    if (program.has(programs::kThreadLimit)) threads = std::min(threads, programs::kMostThreads);
    changes["GPUSEAT_SEAT_THREADS"] = std::to_string(threads);
    if (takes_the_variable(plan, seat, program)) {
      changes[kThreads] = std::to_string(threads);
    } else if (env.has(kThreads)) {
      changes[kThreads] = std::nullopt;
    }
  }
  // OMP_PLACES alone would pin the main thread, and with it every thread and child it makes, to one core.
  const bool wants_pinning = env.has("OMP_PROC_BIND") && lower(env.get("OMP_PROC_BIND")) != "false";
  if (!wants_pinning || env.has("OMP_PLACES")) return;
  Strings places;
  for (const IdSet& cpus : {seat.near_cpus, seat.cpus - seat.near_cpus}) {
    for (const Core& core : cores_within(plan.node, cpus))
      places.push_back("{" + join(core.cpus.ids(), ",") + "}");
  }
  changes["OMP_PLACES"] = join(places, ",");
}

int chosen_threads(const Environment& env) {
  return user_chose_threads(env) ? to_int(split(env.get(kThreads), ',').front()).value_or(0) : 0;
}

Warnings thread_warnings(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                         const Environment& env) {
  using namespace programs;
  Warnings warnings;
  if (!program.has(kPinsItself | kThreadRanks | kPmeOnGpu) || seat.cores == 0 || has_whole_node(plan, seat))
    return warnings;
  if (program.has(kPinsItself)) {
    warnings.push_back(
        {"pins-itself",
         sformat("with -pin on, {} leaves its seat for the node's first cores, where other runs "
                 "land too",
                 program.who(kPinsItself)),
         "leave out -pin on, or write -pin inherit from GROMACS 2026 on"});
  }
  if (!may_refuse_threads(seat, program) || program.has(kOwnThreads) || user_chose_threads(env))
    return warnings;
  warnings.push_back({"thread-count",
                      sformat("{} may start a thread for every CPU of the node, though its seat has fewer",
                              program.who(kThreadRanks | kPmeOnGpu)),
                      seat.gpus.size() == 1
                          ? "add -ntmpi 1 after mdrun"
                          : sformat("add -nt {} after mdrun", fitting_threads(plan, seat, env))});
  return warnings;
}

}  // namespace gpuseat::placement
