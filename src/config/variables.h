#pragma once

#include "config/options.h"

namespace gpuseat::config {

/// Reads --program, --env and --keep-env, from every place that gives them.
void read_program_options(const Settings& settings, ProgramOptions& options);

/// Parts several entries in GPUSEAT_ENV. Values that gpuseat passes on travel there, out of `ps`'s sight.
inline constexpr char kEnvSeparator = '\x1f';
/// What this call was given with --env and GPUSEAT_ENV, as the GPUSEAT_ENV of a gpuseat that it starts.
std::string env_to_pass_on(const Settings& settings);
/// A command with a star for each byte of the value of each --env NAME=VALUE, which may be a secret.
Strings without_env_values(Strings command);

}  // namespace gpuseat::config
