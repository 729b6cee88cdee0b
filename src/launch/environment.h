#pragma once

#include "launch/launch.h"

namespace gpuseat::launch {

/// What a command needs of a seat. `command` is empty for a process that seats itself, and is a shell with
/// the line as its last word for a task of a batch.
programs::Requirements needs_of(const Launch& launch, const Strings& command);

/// The variables of a program in a rank's seat. `instead` takes the place of the seat's own.
Environment program_environment(const Launch& launch, int rank, const Strings& command,
                                const programs::Requirements& needs, const EnvironmentChanges& instead = {});
inline Environment program_environment(const Launch& launch, int rank, const Strings& command) {
  return program_environment(launch, rank, command, needs_of(launch, command));
}

}  // namespace gpuseat::launch
