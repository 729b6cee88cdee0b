#pragma once

#include "launch/launch.h"
#include "mps/keepers.h"

/// Daemons that stay between launches, for `gpuseat mps`.
namespace gpuseat::daemons {

using launch::Launch;

/// A plan whose daemons are those of `mps start`: one for each GPU, or one for all with --visible all.
Launch prepare_daemons(Options options, const Environment& env);

/// The process that a hold should end with: the job's first on this host, or none outside a job.
os::ProcessId natural_holder(const Launch& launch);

/// Starts the plan's daemons, sets their limits, and keeps them for as long as `holder` lives or until
/// stopped. If one fails, those that this call started are stopped again.
void hold_daemons(const Launch& launch, const os::ProcessId& holder);

/// hold_daemons() for this process, which then waits until they have gone. A scheduler's task that does so
/// keeps the daemons in a step of their own.
void hold_until_stopped(const Launch& launch);

/// The keepers that hold the plan's daemons.
std::vector<mps::KeeperStatus> held_daemons(const Launch& launch);

}  // namespace gpuseat::daemons
