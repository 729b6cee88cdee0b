#pragma once

#include "sources/setup.h"

namespace gpuseat::sources {

/// Holds what a task's shell is to run. Every user can read a process's arguments, and only its owner this.
inline constexpr const char* kScriptVariable = "GPUSEAT_TASK_SCRIPT";

struct TaskScript {
  std::string argument;  ///< for the shell's -c
  std::string hidden;    ///< for kScriptVariable; empty if the argument is all
};

/// For a line of a task file, with the set-up above it, in a shell that starts with `env`.
TaskScript task_script(std::string_view line, const std::vector<const SetUpStep*>& setup,
                       const std::string& shell, const Environment& env);

/// The files that the line's own output goes to, where it spells them out.
Strings output_files(std::string_view line, const std::vector<const SetUpStep*>& setup);

bool is_posix_shell(std::string_view path);

}  // namespace gpuseat::sources
