#include "launch/seat.h"

#include <cerrno>

#include "base/error.h"
#include "os/binding.h"
#include "os/spawn.h"
#include "placement/seat_environment.h"
#include "placement/sharing.h"

namespace gpuseat::launch {
namespace {

void bind_cores(const Plan& plan, const Seat& seat) {
  if (plan.allocation.cores.keep || seat.cpus.empty() || os::set_affinity(seat.cpus)) return;
  throw Error(sformat("cannot bind to CPUs {}: {}", seat.cpus.list(), errno_text(errno)), "pass --cpus keep");
}

void bind_memory(const Plan& plan, const Seat& seat, const Warn& warn) {
  const MemoryPolicy policy = plan.options.memory;
  if (policy == MemoryPolicy::kNone || seat.numa.empty()) return;
  if (policy == MemoryPolicy::kBind ? os::bind_memory(seat.numa) : os::prefer_memory(seat.numa)) return;
  const std::string reason = errno_text(errno);
  if (policy == MemoryPolicy::kBind) {
    throw Error(sformat("cannot bind memory to NUMA node {}: {}", seat.numa.list(), reason),
                "pass --mem local or --mem none");
  }
  // Containers often forbid the call, which matters only where there is other memory to land in.
  const auto elsewhere = [&](const Core& core) { return !seat.numa.has(core.numa); };
  if (std::any_of(plan.node.cores.begin(), plan.node.cores.end(), elsewhere)) {
    warn(sformat(
        "cannot prefer a rank's own memory ({}), so the kernel chooses; --mem none says that you mean it",
        reason));
  }
}

/// With --cleanenv or --contain, Apptainer would drop the mask or the pipe directory without a word.
void carry_into_container(const std::string& program, const EnvironmentChanges& seat, Environment& env) {
  const std::string runtime = upper(program.substr(program.rfind('/') + 1));
  if (runtime != "APPTAINER" && runtime != "SINGULARITY") return;
  for (const auto& [name, value] : seat) {
    if (value) env.set(sformat("{}ENV_{}", runtime, name), *value);
    if (!value || name != placement::kPipeVariable || *value == "/dev/null") continue;
    const std::string binds = env.get(runtime + "_BIND");
    env.set(runtime + "_BIND", binds.empty() ? *value : sformat("{},{}", binds, *value));
  }
}

Error cannot_run(const std::string& program, int reason) {
  if (reason == ENOENT || reason == ENOTDIR) {
    return {sformat("cannot find the program {}", quoted(program)),
            contains(program, "/") ? "check its path, and for a script its first line"
                                   : "check PATH, or write ./ before a program in this directory",
            kStatusNotFound};
  }
  return {sformat("cannot run {}: {}", quoted(program), errno_text(reason)),
          "check that it is a program and may be executed", kStatusNotExecutable};
}

}  // namespace

Environment program_environment(const Launch& launch, int rank, const std::string& program,
                                std::optional<int> share) {
  EnvironmentChanges seat = placement::seat_environment(launch.plan, rank, launch.env);
  if (share) seat[placement::kShareVariable] = std::to_string(*share);
  Environment env = launch.env;
  env.apply(seat);
  carry_into_container(program, seat, env);
  // These describe this launch, and a gpuseat inside the program would take them for its own.
  env.apply({{"GPUSEAT_RANKS", std::nullopt},
             {"GPUSEAT_LOCAL_RANK", std::nullopt},
             {"GPUSEAT_LOCAL_SIZE", std::nullopt},
             {"GPUSEAT_REPORT", std::nullopt},
             {rank::kSeatLaunchVariable, launch.who.mark}});
  return env;
}

void become_program(const Launch& launch, int rank, const Strings& command, const Warn& warn) {
  const Environment env = program_environment(launch, rank, command.front());
  bind_memory(launch.plan, launch.plan.seats[rank], warn);
  bind_cores(launch.plan, launch.plan.seats[rank]);
  throw cannot_run(command.front(), os::execute(command, env));
}

}  // namespace gpuseat::launch
