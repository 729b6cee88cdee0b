#pragma once

#include "launch/launch.h"

namespace gpuseat::launch {

/// The variables of a program in a rank's seat. `command` is empty for a process that seats itself, and is a
/// shell with the line as its last word for a task of a batch. `share` takes the place of the seat's own.
Environment program_environment(const Launch& launch, int rank, const Strings& command,
                                std::optional<int> share = {});

/// What a task will do in that seat that the user should know of. For the command of `run`, the plan has
/// them.
Warnings program_warnings(const Launch& launch, int rank, const Strings& command);

}  // namespace gpuseat::launch
