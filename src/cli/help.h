#pragma once

#include "cli/command.h"

/// What `--help` and `gpuseat help` print.
namespace gpuseat::cli {

/// The commands, by what one wants to do.
std::string overview();
/// Examples and the everyday options, or with `whole` all options.
std::string command_help(const Command& command, bool whole);
/// Those whose names go on after this first word; empty if there is none.
std::string family_help(const std::string& first);

/// "did you mean `X`?" for the one of `known` that is a slip of the fingers away; empty if none is.
std::string did_you_mean(std::string_view typed, const Strings& known);

}  // namespace gpuseat::cli
