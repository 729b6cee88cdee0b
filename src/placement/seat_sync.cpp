#include "placement/seat_sync.h"

namespace gpuseat::placement {
namespace {

constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";
constexpr const char* kSyncVariable = "GPUSEAT_SEAT_SYNC";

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

std::string sync_obstacle(const Plan& plan, const programs::Needs& program, const Environment& env) {
  if (!plan.mps.sync_library) return "libexec/gpuseat/libgpuseat-sync.so is missing from this installation";
  if (program.has(programs::kContainer)) return "the program runs in a container";
  if (program.has(programs::kProfiles)) return "the program runs under a profiler";
  const std::string injected = env.get(kInjectionVariable);
  if ((!injected.empty() && !injected.ends_with("/libgpuseat-sync.so")) ||
      holds<std::string>(plan.options.kept_variables, kInjectionVariable))
    return sformat("{} is yours", kInjectionVariable);
  return "";
}

void add_sync(const Plan& plan, const Seat& seat, const programs::Needs& program, const Environment& env,
              EnvironmentChanges& changes) {
  const SyncMode mode = plan.options.sync;
  // This undoes what a seat around this one has set.
  if (mode == SyncMode::kSpin && env.has(kSyncVariable)) changes[kSyncVariable] = std::nullopt;
  if (mode == SyncMode::kSpin || !has_nvidia_gpu(plan, seat) ||
      (mode == SyncMode::kAuto && !clients_outnumber_cores(plan, seat)) ||
      !sync_obstacle(plan, program, env).empty())
    return;
  const std::string library = plan.mps.sync_library.value_or("");
  changes[kInjectionVariable] = library;
  if (mode != SyncMode::kAuto || !env.has(kSyncVariable)) changes[kSyncVariable] = sync_name(mode);
  // The loader splits its list at spaces and colons, and knows no quotes.
  const std::string preloaded = env.get("LD_PRELOAD");
  if (program.has(programs::kOwnContext) && library.find_first_of(" :") == std::string::npos &&
      !contains(preloaded, library))
    changes["LD_PRELOAD"] = preloaded.empty() ? library : sformat("{}:{}", preloaded, library);
}

Warnings sync_warnings(const Plan& plan, const Seat& seat, const programs::Needs& program,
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
