#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// What holds the programs in a reserved part of a card to its memory.
namespace gpuseat::placement {

/// For each process, in MiB: its share of the part, or --mem-limit if that is less.
std::optional<std::int64_t> memory_limit_mib(const Options& options);

/// Tells gpuseat's library.
void add_part_memory(const Plan& plan, const Seat& seat, const Environment& env, EnvironmentChanges& changes);

}  // namespace gpuseat::placement
