#include "launch/seat.h"

#include <cerrno>

#include "base/error.h"
#include "launch/environment.h"
#include "os/binding.h"
#include "os/spawn.h"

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

void become_program(const Launch& launch, int rank, const Strings& command, const Warn& warn) {
  const Environment env = program_environment(launch, rank, command);
  bind_memory(launch.plan, launch.plan.seats[rank], warn);
  bind_cores(launch.plan, launch.plan.seats[rank]);
  throw cannot_run(command.front(), os::execute(command, env));
}

}  // namespace gpuseat::launch
