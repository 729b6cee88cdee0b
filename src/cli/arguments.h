#pragma once

#include "cli/command.h"

namespace gpuseat::cli {

/// Puts the flags and operands into `invocation`. Returns false if it printed the help instead.
bool parse_arguments(const Command& command, const Strings& arguments, Invocation& invocation);

/// Throws if a GPUSEAT_* variable is named after an option that only a flag can give.
void refuse_flag_variables(const Command& command, const Environment& env);

}  // namespace gpuseat::cli
