#pragma once

#include "base/environment.h"
#include "base/warning.h"
#include "sources/needs.h"
#include "sources/shell_text.h"

/// Tasks that are MPI jobs.
namespace gpuseat::sources {

/// What a launcher among a command's words asks for. Warns of flags that bind its ranks.
Needs launcher_needs(Words command, const std::string& origin, Warnings& warnings);

/// The command as an MPI job whose ranks divide the seat.
Strings under_launcher(const std::string& launcher, int ranks, const Strings& flags, const Strings& command);

/// Left alone, launchers bind to the node's first cores and spread over all nodes of the job. These variables
/// make their ranks inherit the task's cores. Those among `kept` stay as they are.
void keep_launchers_in_seat(Environment& env, const Strings& kept);

}  // namespace gpuseat::sources
