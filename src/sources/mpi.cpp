#include "sources/mpi.h"

#include <array>

#include "base/lists.h"
#include "config/options.h"
#include "os/files.h"
#include "scheduler/job.h"

namespace gpuseat::sources {
namespace {

struct LauncherVariable {
  const char* name;
  const char* value;
  bool only_in_job = false;
};

// Open MPI up to 4, Open MPI 5, MPICH and Intel MPI.
constexpr auto kLauncherVariables = std::to_array<LauncherVariable>({
    {"OMPI_MCA_hwloc_base_binding_policy", "none"},
    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
    {"OMPI_MCA_ras", "^slurm,tm,lsf", true},
    {"OMPI_MCA_plm", "^slurm,tm,lsf", true},
    {"PRTE_MCA_hwloc_default_binding_policy", "none"},
    {"PRTE_MCA_ras", "^slurm,pbs,lsf", true},
    {"PRTE_MCA_plm", "^slurm,tm,lsf", true},
    {"HYDRA_RMK", "user", true},
    {"HYDRA_LAUNCHER", "fork", true},
    {"I_MPI_HYDRA_RMK", "user", true},
    {"I_MPI_HYDRA_BOOTSTRAP", "fork", true},
});

/// Once for each kind, with the first place where it was seen.
void warn_first(Warnings& warnings, const Warning& warning) {
  if (std::ranges::count(warnings, warning.id, &Warning::id) == 0) warnings.push_back(warning);
}

}  // namespace

Needs launcher_needs(Words command, const std::string& origin, Warnings& warnings) {
  Needs needs;
  bool counted_program = false;
  for (std::size_t at = 0; at < command.size(); ++at) {
    const std::string_view word = command[at];
    const std::string_view next = at + 1 < command.size() ? command[at + 1] : "";
    const std::string_view program = word.substr(word.rfind('/') + 1);
    const std::string_view stem = program.substr(0, program.find('.'));
    needs.starts_ranks = needs.starts_ranks || stem == "mpirun" || stem == "mpiexec";
    if (!needs.starts_ranks) continue;
    counted_program = counted_program && word != ":";
    const auto count = to_int(next);
    if ((word == "-n" || word == "-np" || word == "--np") && count > 0 &&
        !std::exchange(counted_program, true))
      needs.ranks = std::min(needs.ranks.value_or(0) + std::min(*count, kMostRanks), kMostRanks);
    if (((word == "--bind-to" || word == "-bind-to") && next != "none") || word == "--cpu-set") {
      warn_first(
          warnings,
          {"task-binds",
           sformat("{} has {}, with which MPI may bind its ranks outside the task's seat", origin, word),
           "leave it out, and write `gpuseat run --` before the program to give each rank its own cores"});
    }
  }
  return needs;
}

Strings under_launcher(const std::string& launcher, int ranks, const Strings& flags, const Strings& command) {
  Strings line = words(replaced(launcher, "{ranks}", std::to_string(ranks)));
  append(line, {os::own_executable(), "run"});
  append(line, flags);
  line.emplace_back("--");
  append(line, command);
  return line;
}

void keep_launchers_in_seat(Environment& env, const Strings& kept) {
  const bool in_job = scheduler::find_job(env).scheduler != scheduler::Scheduler::kNone;
  for (const auto& [name, value, only_in_job] : kLauncherVariables) {
    // Schedulers and sites set those of a job themselves, for launches that span it.
    if ((only_in_job ? in_job : !env.has(name)) && !holds<std::string>(kept, name)) env.set(name, value);
  }
}

}  // namespace gpuseat::sources
