#pragma once

#include "base/lists.h"
#include "programs/words.h"

/// Tells the programs that a command starts from their arguments.
namespace gpuseat::programs {

struct Executables {
  enum Last { kProgram, kShellScript, kShellText, kPythonScript, kPythonModule, kPythonText };

  Ints positions;  ///< of the first program, and of what each known wrapper starts in its turn
  Last last = kProgram;
};

Executables executables_in(WordSpan command);

/// A launcher of Python workers with its own flags, without the script and the script's flags.
WordSpan before_script(WordSpan command);

}  // namespace gpuseat::programs
