#include "launch/environment.h"

#include "driver/variables.h"
#include "gpu/interposer.h"
#include "launch/containers.h"
#include "os/free_port.h"
#include "placement/seat_environment.h"
#include "placement/seat_mask.h"
#include "placement/seat_sync.h"

namespace gpuseat::launch {
namespace {

/// Left alone, every torchrun of a node listens on one port. Its flags outrank these variables.
void give_port(const Launch& launch, const programs::Requirements& needs, Environment& env) {
  constexpr const char* kOurs = "GPUSEAT_SEAT_PORT";
  if (!needs.has(programs::kTakesPort)) return;
  const auto values = [](const std::string& port) {
    return std::map<std::string, std::string>{{"PET_MASTER_PORT", port},
                                              {"PET_RDZV_ENDPOINT", "localhost:" + port}};
  };
  for (const auto& [name, outer] : values(env.get(kOurs))) {
    if (env.find(name) == outer) env.apply({{name, std::nullopt}});
    if (env.has(name) || holds(launch.plan.options.kept_variables, name)) return;
  }
  if (needs.has(programs::kSpansNodes) || env.find("PET_NNODES").value_or("1") != "1" ||
      (needs.has(programs::kHiddenFlags) && !launch.starts_tasks))
    return;
  const auto port = os::free_port();
  if (!port) return;
  const bool takes_endpoint = needs.has(programs::kTakesEndpoint) || env.get("PET_RDZV_BACKEND") == "c10d";
  env.set(kOurs, std::to_string(*port));
  for (const auto& [name, value] : values(env.get(kOurs))) {
    if (takes_endpoint || name == "PET_MASTER_PORT") env.set(name, value);
  }
}

/// Where this seat or one around it has a job for the library. The mask keeps its UUIDs unless that is
/// loaded.
void settle_interposer(const Plan& plan, const programs::Requirements& needs, Environment& env) {
  const bool wanted = gpu::has_interposer_job(env) && placement::sync_obstacle(plan, needs, env).empty();
  const EnvironmentChanges changes =
      wanted ? gpu::interpose(env, plan.options.runtime_parent) : EnvironmentChanges();
  env.apply(changes.empty() ? gpu::without_interposer(env) : changes);
  if (!env.has(driver::kNumbersVariable) || !env.has(driver::kMaskVariable)) return;
  // For a container that the command does not show, which has the daemon in sight but not the library.
  for (const char* prefix : {"APPTAINERENV_", "SINGULARITYENV_"})
    env.set(sformat("{}{}", prefix, driver::kMaskVariable), env.get(driver::kMaskVariable));
  gpu::respell_mask(env, driver::Spelling::kNumbers);
}

}  // namespace

programs::Requirements needs_of(const Launch& launch, const Strings& command) {
  const Options& options = launch.plan.options;
  return command == options.command ? launch.plan.allocation.program
                                    : programs::recognise(command, options.programs, launch.env.get("PATH"));
}

Environment program_environment(const Launch& launch, int rank, const Strings& command,
                                const programs::Requirements& needs, const EnvironmentChanges& instead) {
  EnvironmentChanges seat = placement::seat_environment(launch.plan, rank, launch.env, needs);
  for (const auto& [name, value] : instead) seat[name] = value;
  Environment env = launch.env;
  env.set(rank::kSeatLaunchVariable, launch.who.mark);
  if (launch.starts_tasks && !command.empty()) rank::leave_launch(env);
  env.apply(seat);
  if (seat[driver::kNumbersVariable] &&
      placement::daemon_counts_as_node(launch.plan, launch.plan.seats[rank])) {
    gpu::respell_mask(env, driver::Spelling::kNumbers);
    env.apply({{driver::kNumbersVariable, std::nullopt}});
  }
  seat.erase(driver::kNumbersVariable);
  give_port(launch, needs, env);
  if (env.has("GPUSEAT_SEAT_PORT")) seat["PET_MASTER_PORT"] = env.find("PET_MASTER_PORT");
  if (!command.empty()) carry_into_container(needs, seat, launch.env, env);
  settle_interposer(launch.plan, needs, env);
  // These describe this launch, and a gpuseat inside the program would take them for its own.
  env.apply({{"GPUSEAT_RANKS", std::nullopt},
             {"GPUSEAT_LOCAL_RANK", std::nullopt},
             {"GPUSEAT_LOCAL_SIZE", std::nullopt},
             {"GPUSEAT_PROGRAM", std::nullopt},
             {"GPUSEAT_REPORT", std::nullopt}});
  return env;
}

}  // namespace gpuseat::launch
