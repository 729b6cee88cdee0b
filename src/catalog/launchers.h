#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "scheduler/job.h"

/// The table of launchers: how each is called, and what it tells its ranks.
namespace gpuseat::catalog {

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
    kLeavesSeat = 1U << 6U,         ///< the scheduler places its ranks, so a task cannot use it
  };

  std::string_view name;

  // As its ranks see it.
  std::string_view sign = {};                    ///< the variable whose presence shows this launcher
  std::string_view local_rank = {};              ///< the variable, where there is one
  std::string_view local_size = {};              ///< the first of these variables that is set counts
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
  bool (*applies)(const Environment&) = nullptr;  ///< a further condition
  LocalPlace (*derive)(const scheduler::Surroundings&,
                       const scheduler::Job&) = nullptr;  ///< for what the variables leave out

  // As a user calls it.
  std::string_view commands = {};  ///< its executables. An entry may end in *
  std::string_view subcommand = {};
  std::string_view valued_flags = {};    ///< those whose value is the next word, and need not be a number
  std::string_view count_flags = {};     ///< those that give the number of ranks on this node, in a task
  std::string_view bind_flags = {};      ///< those that bind its ranks, unless their value is none
  std::string_view in_seat = {};         ///< NAME=VALUE with which its ranks inherit a task's cores
  std::string_view in_seat_of_job = {};  ///< more of these, which keep it off a job's other nodes
  /// NAME=VALUE with which it takes its hosts from the file {hosts}, and reaches each straight through {rsh}.
  std::string_view through_rsh = {};

  // As `gpuseat script` writes it.
  std::string_view key = {};      ///< its name for --launcher
  std::string_view line = {};     ///< with placeholders
  std::string_view exports = {};  ///< NAME=VALUE that turn its binding off

  [[nodiscard]] bool has(Trait trait) const { return (traits & trait) != 0; }
  [[nodiscard]] bool shows_in(const Environment& env) const;
};

/// Those that usually run inside the others come first.
std::span<const Launcher> launchers();
/// The launcher that this word of a command runs, if any.
const Launcher* launcher_called(std::string_view word);

/// The words that start this many ranks, from --launcher or --task-launcher. Without {ranks}, -n is added.
Strings launcher_line(std::string_view launcher, int ranks);

}  // namespace gpuseat::catalog
