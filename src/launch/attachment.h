#pragma once

#include "launch/launch.h"
#include "mps/control.h"
#include "mps/keepers.h"

/// Between a plan's daemons and the keepers that run them.
namespace gpuseat::launch {

mps::Keepers keepers_for(const Launch& launch);
/// What a keeper needs to start one of the plan's daemons for this scope.
mps::DaemonSpec daemon_spec(const Launch& launch, const Daemon& daemon, const mps::Scope& scope);

/// Gives each of gpuseat's daemons its directory.
void locate_daemons(Launch& launch);

/// Returns once the daemons of these ranks are ready, and will stay so while this process lives, or
/// `instead`. Ranks whose daemon cannot be had are left to time-slice, with a warning, if the plan allows
/// that.
void attach(Launch& launch, const Ints& ranks, std::optional<os::ProcessId> instead = {});

mps::Control control_of(const Launch& launch, const Daemon& daemon);
/// The most that a client of the daemon gets now, whatever share it asks for; 0 if the daemon does not say.
double imposed_share(const Launch& launch, const Daemon& daemon);
/// Has the keeper replace a daemon that no client uses, and returns once the new one is ready.
void renew_daemon(const Launch& launch, const Daemon& daemon);

}  // namespace gpuseat::launch
