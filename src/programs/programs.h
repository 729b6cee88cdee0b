#pragma once

#include <span>
#include <string>

#include "base/text.h"

/// The table of programs: what each needs of a seat, or cannot bear. docs/programs.md has the evidence.
namespace gpuseat::programs {

enum Trait : unsigned {
  kPicksByRank = 1U << 0U,      ///< local rank i opens device i, and fails if there is none
  kPicksInTurn = 1U << 1U,      ///< it numbers the node's GPUs itself, however many ranks there are
  kOwnThreads = 1U << 2U,       ///< its flags, or the workers that it starts, settle the number of threads
  kOwnThreadsAlone = 1U << 3U,  ///< the same, but only where no launcher starts its ranks
  kThreadRanks = 1U << 4U,      ///< it makes ranks of threads, and is not told how many
  kPmeOnGpu = 1U << 5U,         ///< which then comes to one
  kPmeOnCpu = 1U << 6U,         ///< which then comes to several
  kPinsItself = 1U << 7U,       ///< to cores that it counts from the node's first
  kRefusesRocrMask = 1U << 8U,  ///< it wants HIP_VISIBLE_DEVICES
  kReadsOurThreads = 1U << 9U,  ///< it passes OMP_NUM_THREADS on as a flag
  kOwnContext = 1U << 10U,      ///< it makes a CUDA context of its own, which spins unless told to block
  kProfiles = 1U << 11U,        ///< it needs the GPU's counters and CUDA's injection for itself
  kContainer = 1U << 12U,       ///< what it starts may not see gpuseat's files
};

/// One row. Lists in a field are separated by spaces, and any entry will do. An entry may end in *.
struct Program {
  std::string_view name;
  unsigned traits = 0;
  std::string_view commands = {};  ///< a word of a command, without its directory
  /// What the same command must have too: a word, or two joined by +. The second may be >1, or $ for a
  /// variable. "$" alone is a variable that is no flag's value.
  std::string_view flags = {};
  std::string_view imports = {};   ///< a Python package that a script imports
  std::string_view mentions = {};  ///< text that this script must have too
  std::string_view unless = {};    ///< and text that it must not
};

std::span<const Program> table();

/// What the programs of one command need, taken together.
struct Needs {
  unsigned traits = 0;
  int thread_ranks = 1;  ///< among which the seat's threads are divided
  std::vector<const Program*> rows;

  [[nodiscard]] bool has(unsigned trait) const { return (traits & trait) != 0; }
  /// The most CUDA contexts that a process has at once. OpenMM gets a second one as it gives its own back.
  [[nodiscard]] int contexts() const { return has(kOwnContext) ? 2 : 1; }
  /// The program that has one of these traits.
  [[nodiscard]] std::string_view who(unsigned trait) const;
};

/// The names that --program takes.
Strings names();

/// Goes by the command's words, and by the shell and Python scripts that it names, which are read.
/// `named` takes the place of all that.
Needs recognise(const Strings& command, const Strings& named = {});

}  // namespace gpuseat::programs
