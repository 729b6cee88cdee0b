#pragma once

#include "base/environment.h"
#include "os/process.h"

/// Ending a program, with all that it started, from outside.
namespace gpuseat::reserve {

/// SIGUSR1 for each of its processes that would survive it. Launchers get none, as they would pass it to all.
void warn_program(const os::ProcessId& program);

/// SIGTERM, and SIGKILL for what is left after a while. The GPU work of an MPS client is cancelled before a
/// signal that would kill it. Returns when all have gone.
void stop_program(const os::ProcessId& program, const Environment& env);

}  // namespace gpuseat::reserve
