#pragma once

#include <vector>

#include "base/environment.h"
#include "config/settings.h"
#include "config/sources.h"

namespace gpuseat::cli {

/// What one call of a command was given.
struct Invocation {
  Environment env;
  config::Settings settings;
  Strings arguments;  ///< all that follows the command's name
  Strings operands;   ///< the program and its arguments, exactly as typed
  std::vector<std::pair<const config::OptionSpec*, std::string>> flags;  ///< as typed, with their values
  Strings files;                                                         ///< words among the options
  std::vector<config::TableEntry> tables;
};

/// In place of a status: the process is to end by SIGINT, so that a shell's loop around it ends too.
inline constexpr int kInterrupted = -1;

/// A subcommand.
struct Command {
  std::string_view name;
  std::string_view summary;
  std::string_view usage;
  config::OptionSpecs options;
  bool takes_program = false;
  int (*run)(const Invocation&) = nullptr;
  bool takes_files = false;  ///< then a program must follow --
  /// The names of the seating options that it takes besides its own, if not all.
  std::optional<std::string_view> seating = {};
  bool reserves = false;         ///< takes --reserve and what goes with it
  std::string_view unused = {};  ///< the seating options that it does not take, where it takes most
};

const Command& run_command();
const Command& plan_command();
const Command& batch_command();
const Command& add_command();
const Command& tune_command();
const Command& script_command();
const Command& via_pbs_command();
const Command& top_command();
const Command& report_command();
const Command& doctor_command();
std::span<const Command> bench_commands();
const Command& submit_command();
const Command& usage_command();
/// The `queue` commands for submitted jobs, and those for any request.
std::span<const Command> job_commands();
std::span<const Command> queue_commands();
/// `queue claim` and `queue hold`.
std::span<const Command> holding_commands();
/// All of them, in the order of the help.
std::vector<const Command*> commands();
/// `mps start`, `stop`, `status` and `env`, and those with no summary, which only gpuseat itself calls.
std::span<const Command> mps_commands();

struct OptionGroup {
  std::string_view title;
  std::vector<const config::OptionSpec*> options;
};

/// What the parser, the help, the manual pages and the completions all go by.
std::vector<OptionGroup> option_groups(const Command& command);

}  // namespace gpuseat::cli
