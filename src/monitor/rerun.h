#pragma once

#include "launch/launch.h"
#include "monitor/summary.h"

/// The user's own command, as a line to paste with some flags changed.
namespace gpuseat::monitor {

/// What started this rank, such as "mpirun -n 8", for a shell. Empty if that cannot be told.
std::string launcher_words(const launch::Launch& launch);

/// Whether one of these flags was given, or may have been.
bool may_have_flag(const Heading& heading, const Strings& names);

/// With `added` in place of the flags of that name, and without those in `dropped`.
std::string rerun_line(const Summary& summary, const Strings& added, Strings dropped = {});

/// `gpuseat tune` for the same program on the same GPUs and cores.
std::string tune_line(const Heading& heading);

}  // namespace gpuseat::monitor
