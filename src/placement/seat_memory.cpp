#include "placement/seat_memory.h"

#include "driver/variables.h"

namespace gpuseat::placement {

std::optional<std::int64_t> memory_limit_mib(const Options& options) {
  const std::int64_t each = options.part ? options.part->memory_mib / options.ranks.value_or(1) : 0;
  return each > 0 ? std::min(each, options.memory_limit_mib.value_or(each)) : options.memory_limit_mib;
}

void add_part_memory(const Plan& plan, const Seat& seat, const Environment& env,
                     EnvironmentChanges& changes) {
  const Options& options = plan.options;
  const std::string key = sformat(":{}", stable_hash(env.get("GPUSEAT_SEAT_RESERVATION")));
  // A job that was submitted from a part is no longer in it.
  if (env.has(driver::kMemoryVariable) && !env.get(driver::kMemoryVariable).ends_with(key))
    changes[driver::kMemoryVariable] = std::nullopt;
  if (!options.part || options.part->memory_mib == 0 || seat.gpus.empty() ||
      plan.node.gpus[seat.gpus.front()].vendor != Vendor::kNvidia)
    return;
  changes[driver::kMemoryVariable] =
      sformat("{}:{}{}", options.part->memory_mib, memory_limit_mib(options).value_or(0), key);
}

}  // namespace gpuseat::placement
