#pragma once

#include "exec/program.h"
#include "launch/launch.h"
#include "launch/say.h"

namespace gpuseat::launch {

/// The command in a rank's seat, with the seat's variables or with these.
exec::Program program_in_seat(const Launch& launch, int rank, const Strings& command);
exec::Program program_in_seat(const Launch& launch, int rank, const Strings& command, Environment env);

/// Warns, where it matters, that the kernel turned down a seat's preference for near memory with this errno.
void warn_of_memory(const Launch& launch, int rank, int reason, const Say& say);

/// Binds this process to a rank's cores and memory and replaces it with the program.
/// Throws if it cannot, with status 126 or 127 where a shell would give those.
[[noreturn]] void become_program(const Launch& launch, int rank, const Strings& command, const Say& say);

}  // namespace gpuseat::launch
