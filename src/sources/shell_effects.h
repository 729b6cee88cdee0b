#pragma once

#include "sources/shell_text.h"

namespace gpuseat::sources {

/// What a simple command does to the shell that runs it.
enum class Effect {
  kProgram,      ///< nothing: it is work
  kChatter,      ///< nothing, and it leaves no result either, as `echo` and `test`
  kAssignment,   ///< NAME=value
  kExport,       ///< and `unset`
  kVariable,     ///< any other way to set one, such as `read`, `let` and `for`
  kDirectory,    ///< `cd`, `pushd` and `popd`
  kEnvironment,  ///< `source`, `module` and `conda activate`, which may set anything
  kSetting,      ///< `set`, `shopt`, `ulimit` and `umask`
  kExit,         ///< and `exec` with a program
  kWait,
  kOther,  ///< on the shell itself, such as `trap`, `alias` and `eval`
};

Effect effect_of(const SimpleCommand& simple);
/// Its first word as the shell reads it, past `command` and `builtin`.
std::string command_name(const SimpleCommand& simple);
/// The variables that it sets or unsets in its shell.
std::vector<std::string_view> written_by(const SimpleCommand& simple);
/// Those of them that keep some of their value, as in `A+=x`, `A[1]=x` and `export A`.
std::vector<std::string_view> extended_by(const SimpleCommand& simple);
/// The files that its redirections write, as their words stand.
std::vector<Redirection> outputs_of(const SimpleCommand& simple);

/// Whether a command that is given an empty text for this variable is likely to go wrong.
bool needs_value(const SimpleCommand& simple, const Parameter& parameter);

}  // namespace gpuseat::sources
