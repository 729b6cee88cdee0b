#pragma once

#include "cli/command.h"

namespace gpuseat::cli {

/// Puts the flags and operands into `invocation`. Returns false if it printed the help instead.
bool parse_arguments(const Command& command, const Strings& arguments, Invocation& invocation);

}  // namespace gpuseat::cli
