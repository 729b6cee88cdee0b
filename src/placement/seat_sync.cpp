#include "placement/seat_sync.h"

#include "driver/variables.h"
#include "gpu/interposer.h"

namespace gpuseat::placement {
namespace {

using driver::kSyncVariable;

bool clients_outnumber_cores(const Plan& plan, const Seat& seat) {
  if (seat.daemon < 0 || seat.cores == 0) return false;
  int clients = 0;
  return plan.options.may_outnumber_cores || std::ranges::any_of(plan.seats, [&](const Seat& other) {
           return other.daemon >= 0 && other.cpus.intersects(seat.cpus) && ++clients > seat.cores;
         });
}

bool has_nvidia_gpu(const Plan& plan, const Seat& seat) {
  return !seat.gpus.empty() && plan.node.gpus[seat.gpus.front()].vendor == Vendor::kNvidia;
}

}  // namespace

std::string sync_obstacle(const Plan& plan, const programs::Requirements& program, const Environment& env) {
  if (!plan.options.interpose) return "--interpose off is given";
  if (!plan.mps.has_interposer) return sformat("{} is missing from this installation", gpu::kInterposerFile);
  if (program.has(programs::kContainer)) return "the program runs in a container";
  if (program.has(programs::kProfiles)) return "the program runs under a profiler";
  if (gpu::has_foreign_injection(env)) return sformat("{} is yours", gpu::kInjectionVariable);
  for (const char* name : {gpu::kInjectionVariable, "LD_LIBRARY_PATH"}) {
    if (holds<std::string>(plan.options.kept_variables, name)) return sformat("{} is yours", name);
  }
  return "";
}

void add_sync(const Plan& plan, const Seat& seat, const programs::Requirements& program,
              const Environment& env, EnvironmentChanges& changes) {
  const SyncMode mode = plan.options.sync;
  // This undoes what a seat around this one has set.
  if (mode == SyncMode::kSpin && env.has(kSyncVariable)) changes[kSyncVariable] = std::nullopt;
  if (mode == SyncMode::kSpin || !has_nvidia_gpu(plan, seat) ||
      (mode == SyncMode::kAuto && !clients_outnumber_cores(plan, seat)) ||
      !sync_obstacle(plan, program, env).empty())
    return;
  if (mode != SyncMode::kAuto || !env.has(kSyncVariable)) changes[kSyncVariable] = sync_name(mode);
}

Warnings sync_warnings(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                       const Environment& env) {
  if (plan.options.sync <= SyncMode::kSpin || !has_nvidia_gpu(plan, seat)) return {};
  const std::string obstacle = sync_obstacle(plan, program, env);
  if (obstacle.empty()) return {};
  return {{"sync-unavailable",
           sformat("--sync {} has no effect, since {}", sync_name(plan.options.sync), obstacle),
           program.has(programs::kContainer) ? "run gpuseat inside the container, or leave --sync out"
                                             : "leave --sync out"}};
}

}  // namespace gpuseat::placement
