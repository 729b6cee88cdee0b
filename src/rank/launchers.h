#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "rank/job.h"

namespace gpuseat::rank {

/// A rank's place on its node, as far as it is known.
struct LocalPlace {
  std::optional<int> rank;
  std::optional<int> size;
};

/// One row of the table of launchers. Lists in a field are separated by spaces.
struct Launcher {
  enum Trait : unsigned {
    kCopiesEnvironment = 1U << 0U,  ///< other nodes get the first node's variables, its GPU mask too
    kRanksPickGpu = 1U << 1U,       ///< programs choose their device by local rank
    kSchedulerTasks = 1U << 2U,     ///< each rank is the scheduler's task, with the cores and GPUs of one
    kResourceSets = 1U << 3U,       ///< ranks of one node may sit in different cgroups
    kMayBindUnseen = 1U << 4U,      ///< binds without saying so in a variable
    kMayMaskTasks = 1U << 5U,       ///< may give each rank GPUs of its own, and only the scheduler knows
  };

  std::string_view name;
  std::string_view sign;                         ///< the variable whose presence shows this launcher
  std::string_view local_rank = {};              ///< the variable, where there is one
  std::string_view local_size = {};              ///< likewise; the first that is set counts
  std::string_view launch_id = {};               ///< a variable that tells one launch from the next
  std::string_view daemons = {};                 ///< the names of the processes that start its ranks
  std::string_view bound_signs = {};             ///< variables that show that it bound the rank
  std::string_view unbind_flag = {};             ///< what turns its binding off
  std::string_view world = {};                   ///< the variables of the global rank and size
  std::string_view programs = {};                ///< the variable that counts the programs of one launch
  std::string_view starter = {};                 ///< the command that starts N ranks with -n N
  std::string_view layout = "the job's layout";  ///< what gives the local size where no variable has it
  /// Its other variables that make a process a rank, or lead it to the launcher. An entry may end in *.
  std::string_view others = {};
  unsigned traits = 0;
  bool (*applies)(const Environment&) = nullptr;                    ///< a further condition
  LocalPlace (*derive)(const Surroundings&, const Job&) = nullptr;  ///< for what the variables leave out

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool shows_in(const Environment& env) const;
};

/// Those that usually run inside the others come first.
std::span<const Launcher> launchers();

}  // namespace gpuseat::rank
