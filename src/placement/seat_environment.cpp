#include "placement/seat_environment.h"

#include "base/error.h"
#include "placement/seat_escapes.h"
#include "placement/seat_mask.h"
#include "placement/seat_memory.h"
#include "placement/seat_sync.h"
#include "placement/seat_threads.h"
#include "placement/seat_variables.h"
#include "placement/sharing.h"

namespace gpuseat::placement {
namespace {

/// The driver drops the whole variable if one entry names a device that the client does not have.
/// Ordinals work on every driver, but are beyond doubt only when the client sees all of the daemon's GPUs.
std::string memory_limit(const Plan& plan, const Seat& seat, std::int64_t mebibytes) {
  const Ints gpus = visible_gpus(plan, seat);
  const bool sees_all = gpus.size() == plan.daemons[seat.daemon].gpus.size();
  const std::string size =
      mebibytes % 1024 == 0 ? sformat("{}G", mebibytes / 1024) : sformat("{}M", mebibytes);
  Strings limits;
  for (int ordinal = 0; ordinal < length(gpus); ++ordinal) {
    const std::string& uuid = plan.node.gpus[gpus[ordinal]].uuid;
    limits.push_back(sformat("{}={}", sees_all || uuid.empty() ? std::to_string(ordinal) : uuid, size));
  }
  return join(limits, ",");
}

void add_mps(const Plan& plan, const Seat& seat, const Environment& env, EnvironmentChanges& changes) {
  if (seat.gpus.empty() || plan.node.gpus[seat.gpus.front()].vendor != Vendor::kNvidia) return;
  if (plan.options.connections) changes[kConnectionsVariable] = std::to_string(*plan.options.connections);
  if (seat.daemon < 0) {
    // CUDA attaches to whatever daemon it finds, and finds none under /dev/null.
    if (env.has(kPipeVariable)) changes[kPipeVariable] = std::nullopt;
    if (plan.mps.default_directory_taken) changes[kPipeVariable] = "/dev/null";
    return;
  }
  changes[kPipeVariable] = plan.daemons[seat.daemon].directory;
  if (seat.share) changes[kShareVariable] = std::to_string(*seat.share);
  if (const auto limit = memory_limit_mib(plan.options))
    changes["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = memory_limit(plan, seat, *limit);
}

}  // namespace

EnvironmentChanges seat_environment(const Plan& plan, int rank, const Environment& env) {
  return seat_environment(plan, rank, env, plan.allocation.program);
}

EnvironmentChanges seat_environment(const Plan& plan, int rank, const Environment& env,
                                    const programs::Requirements& program) {
  const Seat& seat = plan.seats[rank];
  Ints indices;
  Strings uuids;
  for (const int at : seat.gpus) {
    const Gpu& gpu = plan.node.gpus[at];
    if (gpu.index >= 0) indices.push_back(gpu.index);
    if (!gpu.uuid.empty()) uuids.push_back(gpu.uuid);
  }
  EnvironmentChanges changes{{"GPUSEAT_SEAT_INDEX", std::to_string(rank)},
                             {"GPUSEAT_SEAT_COUNT", std::to_string(plan.seats.size())},
                             {"GPUSEAT_SEAT_GPUS", join(indices, ",")},
                             {"GPUSEAT_SEAT_UUIDS", join(uuids, ",")},
                             {"GPUSEAT_SEAT_CPUS", seat.cpu_list()}};
  if (seat.nic >= 0) changes["GPUSEAT_SEAT_NIC"] = plan.node.nics[seat.nic].name;
  add_mask(plan, seat, program, env, changes);
  add_mps(plan, seat, env, changes);
  add_part_memory(plan, seat, env, changes);
  add_sync(plan, seat, program, env, changes);
  add_threads(plan, seat, program, env, changes);
  add_variables(plan, rank, env, changes);
  return changes;
}

Warnings program_warnings(const Plan& plan, int rank, const Environment& env,
                          const programs::Requirements& program) {
  const auto sets_threads = [](const AddedVariable& added) { return added.name == "OMP_NUM_THREADS"; };
  programs::Requirements left = program;
  if (holds<std::string>(plan.options.kept_variables, "OMP_NUM_THREADS") ||
      std::ranges::any_of(plan.options.added_variables, sets_threads))
    left.traits &= ~(programs::kThreadRanks | programs::kPmeOnGpu);
  Warnings warnings = thread_warnings(plan, plan.seats[rank], left, env);
  append(warnings, sync_warnings(plan, plan.seats[rank], program, env));
  append(warnings, escape_warnings(plan, program));
  return warnings;
}

std::string daemon_mask(const Plan& plan, const Daemon& daemon) {
  Strings entries;
  for (const int at : daemon.gpus) {
    const std::string& uuid = plan.node.gpus[at].uuid;
    entries.push_back(uuid.empty() ? plan.owned(at).number : uuid);
  }
  return join(entries, ",");
}

void check_environment(Plan& plan, const Environment& env) {
  for (const OwnedGpu& owned : plan.allocation.gpus.gpus) {
    const Gpu& gpu = plan.node.gpus[owned.at];
    if (plan.options.gpu_ids == GpuIds::kUuid && gpu.uuid.empty()) {
      throw Error(sformat("--gpu-ids uuid cannot be met: the UUID of GPU {} is unknown", gpu.label()),
                  "use --gpu-ids auto");
    }
    if (plan.options.gpu_ids == GpuIds::kIndex && (gpu.is_mig() || owned.number.empty())) {
      throw Error(sformat("--gpu-ids index cannot be met: GPU {} has no number", gpu.label()),
                  "use --gpu-ids auto");
    }
  }
  refuse_escapes(plan, env);
  const int threads = chosen_threads(env);
  const Ints known = plan.known_ranks();
  for (const Warning& warning : program_warnings(plan, known.front(), env, plan.allocation.program))
    intern(plan.remarks.warnings, warning);
  for (const int rank : known) {
    const int cpus = plan.seats[rank].cpus.count();
    if (cpus == 0 || threads <= cpus) continue;
    const std::string& unbind = plan.allocation.cores.unbind_flag;
    const bool squeezed = plan.allocation.cores.keep && !unbind.empty();
    (known.size() == plan.seats.size() ? plan.remarks.warnings : plan.remarks.own_warnings)
        .push_back(
            {"too-many-threads",
             sformat("OMP_NUM_THREADS={} is more threads than a rank's {}", threads, counted(cpus, "CPU")),
             squeezed ? "lower it, or use " + unbind : "lower it, or unset it for one thread a core"});
    break;
  }
}

}  // namespace gpuseat::placement
