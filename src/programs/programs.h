#pragma once

#include <span>
#include <string>

#include "base/text.h"

/// The table of programs: what each needs of a seat, or cannot bear.
namespace gpuseat::programs {

enum Trait : unsigned {
  kPicksByRank = 1U << 0U,      ///< local rank i opens device i, and fails if there is none
  kPicksInTurn = 1U << 1U,      ///< it numbers the node's GPUs itself, however many ranks there are
  kOwnThreads = 1U << 2U,       ///< its flags, or the workers that it starts, settle the number of threads
  kOwnThreadsAlone = 1U << 3U,  ///< as kOwnThreads, but only where no launcher starts its ranks
  kThreadRanks = 1U << 4U,  ///< it makes ranks of threads, and refuses OMP_NUM_THREADS unless told how many
  kPmeOnGpu = 1U << 5U,     ///< it makes one such rank unasked, if it has one GPU
  kThreadLimit = 1U << 6U,  ///< it refuses more than kMostThreads
  kPinsItself = 1U << 7U,   ///< it pins threads to cores that it counts from the node's first
  kRefusesRocrMask = 1U << 8U,  ///< it wants HIP_VISIBLE_DEVICES
  kReadsOurThreads = 1U << 9U,  ///< it passes OMP_NUM_THREADS on as a flag
  kOwnContext = 1U << 10U,      ///< it makes a CUDA context of its own, which spins unless told to block
  kProfiles = 1U << 11U,        ///< it needs the GPU's counters and CUDA's injection for itself
  kContainer = 1U << 12U,       ///< what it starts may not see gpuseat's files and variables
  kSetsBinds = 1U << 13U,       ///< the command sets APPTAINER_BIND or SINGULARITY_BIND itself
  kIdleLeader = 1U << 14U,      ///< rank 0 uses no GPU, and rank 1 opens device 0
  kRefusesUuids = 1U << 15U,    ///< it reads the mask as numbers
  kTakesPort = 1U << 16U,       ///< it listens on a fixed port unless PET_MASTER_PORT names another
  kTakesEndpoint = 1U << 17U,   ///< it listens on a fixed port unless PET_RDZV_ENDPOINT names another
  kSpansNodes = 1U << 18U,      ///< its copies on other nodes must find it on the same port
  kHiddenFlags = 1U << 19U,     ///< some of its flags are in a shell variable
  kStartsRanks = 1U << 20U,     ///< it is a launcher
  kSeatsRanks = 1U << 21U,      ///< it is gpuseat
  kStartsWorkers = 1U << 22U,   ///< it starts a process for each GPU itself

  // How a row is matched.
  kRunsScript = 1U << 29U,      ///< the flags after the script are not its own
  kCountsAnywhere = 1U << 30U,  ///< its name is enough even among arguments
  kGuess = 1U << 31U,           ///< even the command's own words do not settle it
};

/// GMX_OPENMP_MAX_THREADS, as GROMACS is built up to 2022.
inline constexpr int kMostThreads = 64;

/// One row. Lists in a field are separated by spaces, and any entry will do. An entry may begin or end in *.
struct ProgramRow {
  std::string_view name;
  unsigned traits = 0;
  std::string_view commands = {};  ///< an executable, without its directory
  /// What the same command must have too: a word, or a flag and its values joined by +. A value may be >1, or
  /// !X for any but X. "$" alone is a variable that is no flag's value.
  std::string_view flags = {};
  std::string_view except = {};    ///< executables that `commands` does not mean
  std::string_view imports = {};   ///< a Python package that a script imports
  std::string_view mentions = {};  ///< text that this script's code must have too
  std::string_view also = {};      ///< more such text
  std::string_view unless = {};    ///< and text that it must not
};

/// A way in which a command chooses GPUs for itself.
struct Escape {
  std::string cause;
  std::string remedy;
  std::string variable = {};  ///< the mask that it sets; empty for any vendor's
  Strings devices = {};       ///< those that it names; empty if it may take any
  bool certain = true;
};

std::span<const ProgramRow> table();

/// What the programs of one command need, taken together.
struct Requirements {
  unsigned traits = 0;
  int thread_ranks = 1;  ///< among which the seat's threads are divided
  std::vector<const ProgramRow*> rows;
  const ProgramRow* may_pick_gpu = nullptr;  ///< by a guess, which is no reason to show it more GPUs
  std::vector<Escape> escapes;

  [[nodiscard]] bool has(unsigned trait) const { return (traits & trait) != 0; }
  /// The most CUDA contexts that a process has at once. OpenMM gets a second one as it gives its own back.
  [[nodiscard]] int contexts() const { return has(kOwnContext) ? 2 : 1; }
  /// The program that has one of these traits.
  [[nodiscard]] std::string_view who(unsigned trait) const;
};

/// The names that --program takes.
Strings names();

/// Goes by the command's words, and by the shell and Python scripts that it names, which are read.
/// With `named`, those are the programs, and no script is read. `search_path` is the command's PATH.
Requirements recognise(const Strings& command, const Strings& named = {}, std::string_view search_path = "");

}  // namespace gpuseat::programs
