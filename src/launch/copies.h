#pragma once

#include "launch/seat.h"

namespace gpuseat::launch {

/// Starts the program in every seat, passes signals on, and waits for all. Standard input goes to the first
/// copy. Returns the status of the first that failed, or 0. Throws, after the wait, if a copy could not be
/// started.
int run_copies(const Launch& launch, const Strings& command, const Warn& warn);

}  // namespace gpuseat::launch
