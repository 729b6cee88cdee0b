#pragma once

#include "launch/launch.h"

namespace gpuseat::launch {

/// The variables of a program in a rank's seat. `command` is empty for a process that seats itself, and is a
/// shell with the line as its last word for a task of a batch. `share` takes the place of the seat's own.
Environment program_environment(const Launch& launch, int rank, const Strings& command,
                                std::optional<int> share = {});

}  // namespace gpuseat::launch
