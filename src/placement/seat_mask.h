#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// The variables that show a seat its GPUs.
namespace gpuseat::placement {

/// The GPUs that a seat's program sees, in the order in which it counts them.
Ints visible_gpus(const Plan& plan, const Seat& seat);

/// Whether the seat's numbers name the same GPUs with its daemon as without.
bool daemon_counts_as_node(const Plan& plan, const Seat& seat);

/// Under MPS the mask has UUIDs, and GPUSEAT_SEAT_NUMBERS the numbers that the program is shown in their
/// place.
void add_mask(const Plan& plan, const Seat& seat, const programs::Requirements& program,
              const Environment& env, EnvironmentChanges& changes);

}  // namespace gpuseat::placement
