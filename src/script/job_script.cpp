#include "script/job_script.h"

#include <array>

#include "script/directives.h"

namespace gpuseat::script {
namespace {

struct LauncherLine {
  std::string_view name;
  std::string_view exports;  ///< variables that turn its binding off
  std::string_view command;
};

constexpr auto kLaunchers = std::to_array<LauncherLine>({
    {"srun", "", "srun --cpus-per-task={cores-per-rank} --cpu-bind=none"},
    // Open MPI and Hydra both take these flags, and get the layout from the scheduler.
    {"mpirun", "", "mpirun -n {ranks} --bind-to none"},
    {"mpiexec", "", "mpiexec -n {ranks} --bind-to none"},
    {"openmpi", "", "mpirun -n {ranks} --map-by ppr:{ranks-per-node}:node --bind-to none"},
    {"mpich", "", "mpiexec -n {ranks} -ppn {ranks-per-node} -bind-to none"},
    {"intelmpi", "I_MPI_PIN=off", "mpiexec -n {ranks} -ppn {ranks-per-node}"},
    {"mvapich", "MV2_ENABLE_AFFINITY=0 MVP_ENABLE_AFFINITY=0", "mpiexec -n {ranks} -ppn {ranks-per-node}"},
    {"pals", "", "mpiexec -n {ranks} --ppn {ranks-per-node} --cpu-bind none"},
    {"jsrun", "",
     "jsrun --nrs {nodes} --rs_per_host 1 --tasks_per_rs {ranks-per-node} --cpu_per_rs ALL_CPUS --gpu_per_rs "
     "ALL_GPUS --bind none"},
    {"blaunch", "", "blaunch -no-shell"},
    {"pbsdsh", "", "pbsdsh --"},
    {"ibrun", "I_MPI_PIN=off MV2_ENABLE_AFFINITY=0 OMPI_MCA_hwloc_base_binding_policy=none", "ibrun"},
    {"none", "", ""},
});

LauncherLine find_launcher(const JobSpec& request) {
  std::string name = lower(trim(request.launcher));
  if (name.empty()) name = request.scheduler == Scheduler::kSlurm ? "srun" : "mpirun";
  if (name == "none" && request.nodes > 1)
    throw Error("--launcher none cannot reach a second node", "name a launcher, or ask for one node");
  const std::array<std::pair<std::string_view, Scheduler>, 4> bound{{{"srun", Scheduler::kSlurm},
                                                                     {"pbsdsh", Scheduler::kPbs},
                                                                     {"blaunch", Scheduler::kLsf},
                                                                     {"jsrun", Scheduler::kLsf}}};
  for (const auto& [launcher, scheduler] : bound) {
    if (name == launcher && scheduler != request.scheduler) {
      throw Error(sformat("--launcher {} belongs to another scheduler", name),
                  "name the launcher of your MPI, such as openmpi or mpich");
    }
  }
  const auto* found = std::find_if(kLaunchers.begin(), kLaunchers.end(),
                                   [&](const LauncherLine& line) { return line.name == name; });
  return found == kLaunchers.end() ? LauncherLine{"", "", request.launcher} : *found;
}

Strings launch_words(const JobSpec& request, const LauncherLine& launcher, const std::string& program) {
  std::string text(launcher.command);
  for (const auto& [name, value] : {std::pair("{ranks}", request.ranks()),
                                    {"{nodes}", request.nodes},
                                    {"{ranks-per-node}", request.ranks_per_node},
                                    {"{cores-per-rank}", request.cores_per_rank}}) {
    text = replaced(text, name, std::to_string(value));
  }
  Strings line = words(text);
  append(line, {program, "run"});
  if (launcher.name == "none") append(line, {"-n", std::to_string(request.ranks_per_node)});
  append(line, request.run_flags);
  line.emplace_back("--");
  return line;
}

/// On one line whatever the arguments hold, since LSF reads directives anywhere in a script.
std::string command_line(const Strings& command) {
  Strings line;
  for (const std::string& word : command) {
    line.push_back(replaced(replaced(shell_word(word), "\n", "'$'\\n''"), "\r", "'$'\\r''"));
  }
  return join(line, " ");
}

}  // namespace

std::string job_script(const JobSpec& request, const std::string& program) {
  const LauncherLine launcher = find_launcher(request);
  // `module` is a function that a login shell defines.
  Strings lines{request.modules.empty() ? "#!/bin/bash" : "#!/bin/bash -l"};
  append(lines, directives(request));
  lines.emplace_back();
  if (request.scheduler == Scheduler::kPbs) lines.emplace_back("cd \"$PBS_O_WORKDIR\" || exit");
  for (const std::string& name : request.modules)
    lines.push_back(sformat("{} {} || exit", shell_line(words(request.module_command)), shell_word(name)));
  if (!lines.back().empty()) lines.emplace_back();

  lines.push_back(sformat("# {} and {} on each node. The launcher binds nothing: gpuseat gives each rank",
                          counted(request.ranks_per_node, "rank"), counted(request.gpus_per_node, "GPU")));
  lines.emplace_back(request.gpus_per_node == 0
                         ? "# its cores and memory."
                         : "# its GPU, cores and memory, and runs MPS where ranks share a GPU.");
  if (!launcher.exports.empty()) lines.push_back(sformat("export {}", launcher.exports));
  Strings command = launch_words(request, launcher, program);
  // pbsdsh starts its tasks in the home directory.
  if (launcher.name == "pbsdsh") {
    lines.push_back(sformat("pbsdsh -- /bin/sh -c 'cd \"$0\" && exec \"$@\"' \"$PWD\" \\"));
    command.erase(command.begin(), command.begin() + 2);
  }
  append(command, request.command);
  lines.push_back(command_line(command));
  return join(lines, "\n") + "\n";
}

}  // namespace gpuseat::script
