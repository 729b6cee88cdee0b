#include "launch/seat.h"

#include "launch/environment.h"

namespace gpuseat::launch {

exec::Program program_in_seat(const Launch& launch, int rank, const Strings& command) {
  return program_in_seat(launch, rank, command, program_environment(launch, rank, command));
}

exec::Program program_in_seat(const Launch& launch, int rank, const Strings& command, Environment env) {
  const Plan& plan = launch.plan;
  const Seat& seat = plan.seats[rank];
  exec::Program program{command,
                        std::move(env),
                        {plan.allocation.cores.keep ? IdSet() : seat.cpus,
                         plan.options.memory == MemoryPolicy::kNone ? IdSet() : seat.numa,
                         plan.options.memory == MemoryPolicy::kBind}};
  program.warn_signal = plan.options.warn_signal;
  return program;
}

void warn_of_memory(const Launch& launch, int rank, int reason, const Say& say) {
  // Containers often forbid the call, which matters only where there is other memory to land in.
  const auto elsewhere = [&](const Core& core) { return !launch.plan.seats[rank].numa.has(core.numa); };
  if (std::ranges::none_of(launch.plan.node.cores, elsewhere)) return;
  say("warning",
      sformat(
          "cannot prefer a rank's own memory ({}), so the kernel chooses; --mem none says that you mean it",
          errno_text(reason)));
}

void become_program(const Launch& launch, int rank, const Strings& command, const Say& say) {
  exec::become(program_in_seat(launch, rank, command),
               [&](int reason) { warn_of_memory(launch, rank, reason, say); });
}

}  // namespace gpuseat::launch
