#pragma once

#include "base/environment.h"
#include "sources/needs.h"

namespace gpuseat::sources {

/// One that `gpuseat add` has handed over.
struct AddedTask {
  Strings command;
  std::string directory;
  Strings variables = {};  ///< NAME=VALUE to set, and NAME to remove
  Needs needs = {};
  /// It came from outside the batch's script or file, so no `wait` of theirs holds for it.
  bool is_independent = false;

  [[nodiscard]] EnvironmentChanges changes() const;
};

/// What a task takes along of the variables that `add` has. `script` are those that the batch's script began
/// with, if that is the caller. Throws if the script has chosen GPUs.
Strings variables_to_hand_over(const Environment& env, const std::optional<Environment>& script);

/// Whether the text of a file calls `gpuseat add`.
bool calls_add(std::string_view text);
/// The program that a script's first line names, with its argument; bash if it names none.
Strings interpreter_of(std::string_view text);

}  // namespace gpuseat::sources
