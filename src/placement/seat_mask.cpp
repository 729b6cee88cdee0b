#include "placement/seat_mask.h"

#include "driver/variables.h"
#include "placement/seat_sync.h"
#include "rank/gpu_mask.h"
#include "topology/pci_ids.h"

namespace gpuseat::placement {
namespace {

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
  if (plan.visible != Visibility::kKeep || !gpus.as_inherited || plan.options.gpu_ids != GpuIds::kAuto ||
      visible_gpus(plan, seat) != gpus.positions())
    return false;
  return std::all_of(gpus.gpus.begin(), gpus.gpus.end(), [&](const OwnedGpu& gpu) {
    return !gpu.name.empty() || gpu.number == number_of(plan, seat, gpu.at);
  });
}

/// For a client of MPS whose mask would be in numbers without MPS. Empty if it cannot be shown those.
std::string numbers_to_show(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                            const Environment& env) {
  if (seat.daemon < 0 || plan.options.gpu_ids != GpuIds::kAuto ||
      std::ranges::any_of(plan.node.gpus, &Gpu::is_mig) ||
      !(daemon_counts_as_node(plan, seat) || sync_obstacle(plan, program, env).empty()))
    return "";
  Strings pairs;
  for (const int at : visible_gpus(plan, seat)) {
    const OwnedGpu& owned = plan.owned(at);
    const std::string& uuid = plan.node.gpus[at].uuid;
    if (uuid.empty() || owned.number.empty() || !(owned.name.empty() || program.has(programs::kRefusesUuids)))
      return "";
    pairs.push_back(sformat("{}={}", owned.number, uuid));
  }
  return join(pairs, ",");
}

void set_amd_mask(const char* variable, const std::string& mask, const Environment& env,
                  EnvironmentChanges& changes) {
  Strings all = rank::stacked_amd_variables();
  all.emplace_back(rank::mask_variable(Vendor::kAmd));
  for (const std::string& other : all) {
    if (env.has(other)) changes[other] = std::nullopt;
  }
  changes[variable] = mask;
}

/// For a rank that --map-gpu or the scheduler gives none. To Level Zero an empty mask means all.
void hide_gpus(const Plan& plan, const Environment& env, EnvironmentChanges& changes) {
  const GpuAllocation& gpus = plan.allocation.gpus;
  const bool ungranted = gpus.granted_count == 0;
  if (!ungranted &&
      (plan.options.visible == Visibility::kKeep || plan.allocation.program.has(programs::kIdleLeader)))
    return;
  for (const int at : ungranted ? first_numbers(length(plan.node.gpus)) : gpus.positions()) {
    const Vendor vendor = plan.node.gpus[at].vendor;
    if (vendor == Vendor::kNvidia) changes[rank::mask_variable(vendor)] = "";
    if (vendor == Vendor::kAmd) set_amd_mask(rank::mask_variable(vendor), "", env, changes);
  }
}

}  // namespace

Ints visible_gpus(const Plan& plan, const Seat& seat) {
  if (plan.visible == Visibility::kOwn) return seat.gpus;
  Ints gpus = plan.visible == Visibility::kAll ? seat.gpus : Ints();
  if (plan.visible == Visibility::kKeep && !plan.options.visible && plan.seats.size() > 1 &&
      plan.options.gpus_per_rank.value_or(1) == 1) {
    // Rank i opens device i, so the mask must follow the seats.
    for (const Seat& each : plan.seats) {
      if (!each.gpus.empty()) intern(gpus, each.gpus.front());
    }
  }
  for (const int gpu : plan.allocation.gpus.positions()) intern(gpus, gpu);
  return gpus;
}

bool daemon_counts_as_node(const Plan& plan, const Seat& seat) {
  return seat.daemon >= 0 && std::ranges::all_of(visible_gpus(plan, seat), [&](int at) {
           return to_int(plan.owned(at).number) == position(plan.daemons[seat.daemon].gpus, at);
         });
}

void add_mask(const Plan& plan, const Seat& seat, const programs::Requirements& program,
              const Environment& env, EnvironmentChanges& changes) {
  if (seat.gpus.empty()) return hide_gpus(plan, env, changes);
  const Gpu& first = plan.node.gpus[seat.gpus.front()];
  const bool for_hip = first.vendor == Vendor::kAmd && program.has(programs::kRefusesRocrMask);
  const std::string shown = numbers_to_show(plan, seat, program, env);
  const bool wants_numbers = program.has(programs::kRefusesUuids) && plan.options.gpu_ids == GpuIds::kAuto &&
                             std::ranges::none_of(plan.node.gpus, &Gpu::is_mig);
  if (!for_hip && !wants_numbers && mask_can_stay(plan, seat)) return;
  Strings entries;
  bool numeric = false;
  for (const int gpu : visible_gpus(plan, seat)) {
    const bool keep_spelling = seat.daemon < 0 && !plan.owned(gpu).name.empty();
    const std::string& uuid = keep_spelling ? plan.owned(gpu).name : plan.node.gpus[gpu].uuid;
    const bool numbered =
        ((for_hip || (wants_numbers && shown.empty())) && !plan.owned(gpu).number.empty()) ||
        !by_uuid(plan, seat, gpu);
    entries.push_back(numbered ? number_of(plan, seat, gpu) : uuid);
    numeric = numeric || numbered;
  }
  const char* variable = for_hip ? "HIP_VISIBLE_DEVICES" : rank::mask_variable(first.vendor);
  if (first.vendor == Vendor::kAmd) return set_amd_mask(variable, join(entries, ","), env, changes);
  changes[variable] = join(entries, ",");
  if (!shown.empty()) changes[driver::kNumbersVariable] = shown;
  // Those of a seat around this one hold for its UUIDs, but not for a daemon's numbers.
  if (env.has(driver::kNumbersVariable) && (numeric || plan.options.gpu_ids == GpuIds::kUuid))
    changes[driver::kNumbersVariable] = std::nullopt;
  if (first.vendor == Vendor::kNvidia && (numeric || !shown.empty()))
    changes["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  if (first.vendor != Vendor::kIntel) return;
  changes["ZE_ENABLE_PCI_ID_DEVICE_ORDER"] = "1";
  if (topology::intel_tiles(first) > 1 && !env.has("ZE_FLAT_DEVICE_HIERARCHY"))
    changes["ZE_FLAT_DEVICE_HIERARCHY"] = rank::counts_tiles(env) ? "FLAT" : "COMPOSITE";
}

}  // namespace gpuseat::placement
