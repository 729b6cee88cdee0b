#pragma once

#include "cli/command.h"

/// Manual pages and shell completions, from the definitions behind --help. The build runs `gpuseat manual
/// DIR`.
namespace gpuseat::cli {

inline constexpr const char* kManualCommand = "manual";

/// Writes them all below a directory, laid out as `share` is.
void write_manual(const std::string& directory);

/// The commands and options of docs/reference.md, which `gpuseat manual` prints without a directory.
std::string reference_tables();

/// Those that the help lists, with their options likewise.
std::vector<const Command*> public_commands();
std::vector<const config::OptionSpec*> public_options(const Command& command);

/// "-n, --ranks".
std::string flags_of(const config::OptionSpec& option);

std::string bash_completion();
std::string zsh_completion();
std::string fish_completion();

}  // namespace gpuseat::cli
