#pragma once

#include "config/options.h"

namespace gpuseat::config {

/// Reads --program, --env and --keep-env, from every place that gives them.
void read_program_options(const Settings& settings, ProgramOptions& options);

}  // namespace gpuseat::config
