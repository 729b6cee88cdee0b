#pragma once

#include <map>

#include "base/environment.h"
#include "config/settings.h"

namespace gpuseat::exec {

inline constexpr config::OptionSpec kOnEndOption{
    "on-end", "COMMAND", "run this shell command at the end, with the outcome in GPUSEAT_END_* variables",
    config::OptionSpec::kFlagOnly};

/// Throws if the shell cannot read the command, which would otherwise come out only at the end.
void check_on_end(const std::string& command, const Environment& env);

/// Runs it with GPUSEAT_END_KEY for each key of `outcome`, and passes what it prints to standard error.
/// Returns a warning if it failed or had to be killed, and else empty text.
std::string run_on_end(const std::string& command, Environment env,
                       const std::map<std::string, std::string>& outcome);

}  // namespace gpuseat::exec
