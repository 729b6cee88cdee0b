#include "placement/seat_environment.h"

#include "base/error.h"
#include "placement/nearness.h"
#include "placement/sharing.h"
#include "rank/gpu_mask.h"
#include "topology/pci_ids.h"

namespace gpuseat::placement {
namespace {

Ints visible_gpus(const Plan& plan, const Seat& seat) {
  if (plan.visible == Visibility::kKeep) return plan.allocation.gpus.positions();
  Ints gpus = seat.gpus;
  if (plan.visible == Visibility::kAll) {
    for (const int gpu : plan.allocation.gpus.positions()) intern(gpus, gpu);
  }
  return gpus;
}

/// A GPU's number for this seat's program. An MPS daemon numbers its own GPUs from 0.
std::string number_of(const Plan& plan, const Seat& seat, int gpu) {
  const int on_daemon = seat.daemon < 0 ? -1 : position(plan.daemons[seat.daemon].gpus, gpu);
  return on_daemon < 0 ? plan.owned(gpu).number : std::to_string(on_daemon);
}

/// Whether to name a GPU by UUID. CUDA's numbers skip and reorder cards once any is split by MIG.
bool by_uuid(const Plan& plan, const Seat& seat, int at) {
  const Gpu& gpu = plan.node.gpus[at];
  if (gpu.uuid.empty() || plan.options.gpu_ids != GpuIds::kAuto) return plan.options.gpu_ids == GpuIds::kUuid;
  return seat.daemon >= 0 || !plan.owned(at).name.empty() ||
         std::any_of(plan.node.gpus.begin(), plan.node.gpus.end(),
                     [](const Gpu& other) { return other.is_mig(); });
}

/// Whether the mask that came in still shows the right GPUs in the right order.
bool mask_can_stay(const Plan& plan, const Seat& seat) {
  const GpuAllocation& gpus = plan.allocation.gpus;
  if (plan.visible != Visibility::kKeep || !gpus.as_inherited || plan.options.gpu_ids != GpuIds::kAuto)
    return false;
  return std::all_of(gpus.gpus.begin(), gpus.gpus.end(), [&](const OwnedGpu& gpu) {
    return !gpu.name.empty() || gpu.number == number_of(plan, seat, gpu.at);
  });
}

void add_mask(const Plan& plan, const Seat& seat, const Environment& env, EnvironmentChanges& changes) {
  if (seat.gpus.empty() || mask_can_stay(plan, seat)) return;
  const Gpu& first = plan.node.gpus[seat.gpus.front()];
  Strings entries;
  bool numeric = false;
  for (const int gpu : visible_gpus(plan, seat)) {
    const bool keep_spelling = seat.daemon < 0 && !plan.owned(gpu).name.empty();
    const std::string& uuid = keep_spelling ? plan.owned(gpu).name : plan.node.gpus[gpu].uuid;
    entries.push_back(by_uuid(plan, seat, gpu) ? uuid : number_of(plan, seat, gpu));
    numeric = numeric || !by_uuid(plan, seat, gpu);
  }
  changes[rank::mask_variable(first.vendor)] = join(entries, ",");
  if (first.vendor == Vendor::kNvidia && numeric) changes["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  if (first.vendor == Vendor::kAmd) {
    for (const std::string& variable : rank::stacked_amd_variables()) {
      if (env.has(variable)) changes[variable] = std::nullopt;
    }
  }
  if (first.vendor == Vendor::kIntel) {
    changes["ZE_ENABLE_PCI_ID_DEVICE_ORDER"] = "1";
    if (topology::intel_tiles(first) > 1 && !env.has("ZE_FLAT_DEVICE_HIERARCHY"))
      changes["ZE_FLAT_DEVICE_HIERARCHY"] = "COMPOSITE";
  }
}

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
  if (const auto limit = plan.options.memory_limit_mib)
    changes["CUDA_MPS_PINNED_DEVICE_MEM_LIMIT"] = memory_limit(plan, seat, *limit);
}

/// PBS sets OMP_NUM_THREADS to a whole chunk's cores, and an outer gpuseat to its seat's. Neither is the
/// user's wish.
std::optional<int> unchosen_threads(const Environment& env) {
  const bool by_pbs = env.has("PBS_JOBID") && env.get("OMP_NUM_THREADS") == env.get("NCPUS");
  const bool by_gpuseat = env.get("OMP_NUM_THREADS") == env.get("GPUSEAT_SEAT_THREADS");
  return by_pbs || by_gpuseat ? env.number("OMP_NUM_THREADS") : std::nullopt;
}

void add_openmp(const Plan& plan, const Seat& seat, const Environment& env, EnvironmentChanges& changes) {
  if (seat.cores == 0) return;
  int threads = std::min(seat.cores, unchosen_threads(env).value_or(seat.cores));
  if (const auto granted = plan.allocation.cores.granted_count; granted && !plan.options.cores_per_rank) {
    threads = std::min(threads, *granted / plan.allocation.ranks);
  }
  if (env.get("OMP_NUM_THREADS").empty() || unchosen_threads(env)) {
    changes["OMP_NUM_THREADS"] = changes["GPUSEAT_SEAT_THREADS"] = std::to_string(std::max(threads, 1));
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

void add_network(const Plan& plan, const Seat& seat, const Environment& env, EnvironmentChanges& changes) {
  if (seat.nic < 0) return;
  const Nic& nic = plan.node.nics[seat.nic];
  changes["GPUSEAT_SEAT_NIC"] = nic.name;
  if (nic.name.starts_with("mlx") && !env.has("UCX_NET_DEVICES")) {
    changes["UCX_NET_DEVICES"] = sformat("{}:{}", nic.name, std::max(nic.port, 1));
  }
}

/// MVAPICH would otherwise bind again, inside MPI_Init.
void add_mpi(const Plan& plan, const Environment& env, EnvironmentChanges& changes) {
  for (const std::string prefix : {"MV2", "MVP"}) {
    const std::string variable = prefix + "_ENABLE_AFFINITY";
    if (env.has(prefix + "_COMM_WORLD_LOCAL_RANK") && !env.has(variable) && !plan.allocation.cores.keep)
      changes[variable] = "0";
  }
}

}  // namespace

EnvironmentChanges seat_environment(const Plan& plan, int rank, const Environment& env) {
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
  add_mask(plan, seat, env, changes);
  add_mps(plan, seat, env, changes);
  add_openmp(plan, seat, env, changes);
  add_network(plan, seat, env, changes);
  add_mpi(plan, env, changes);
  return changes;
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
  const Strings levels = split(env.get("OMP_NUM_THREADS"), ',');
  const int threads = levels.empty() || unchosen_threads(env) ? 0 : to_int(levels.front()).value_or(0);
  const Ints known = plan.known_ranks();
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
