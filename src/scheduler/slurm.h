#pragma once

#include "scheduler/job.h"

/// What Slurm tells beyond what every Backend does.
namespace gpuseat::scheduler {

/// The counts in "4,2(x3)". None if the text has another form.
Ints slurm_counts(std::string_view text);

/// Each task's CPUs, from the binding that Slurm made for the step. None if it made none.
std::vector<IdSet> slurm_bindings(const Environment& env);
/// Whether Slurm bound the tasks in any way, listed or not.
bool slurm_binds(const Environment& env);
/// The most CPUs that the job has on any node.
std::optional<int> slurm_most_cpus(const Environment& env);

/// Whether this process descends from the shell of `srun --pty`, which looks like task 0 of its step.
bool in_slurm_shell(const Surroundings& around);

/// What Slurm's variables say of GPUs. Lists are in the host's numbers.
struct SlurmGpuVariables {
  std::string of_job;  ///< on the job's first node, wherever it is read
  std::optional<std::string> of_step;
  std::optional<int> on_node;
  std::optional<int> per_task;
  std::string binding;  ///< the flags that hand GPUs to single tasks; empty if there are none
  bool several_nodes = false;
  bool on_later_node = false;
  std::string promised_by;  ///< the variable that says that there are GPUs here
};
SlurmGpuVariables slurm_gpu_variables(const Environment& env);

/// An srun that starts a command, once appended, inside a running job, from outside it.
struct SlurmVisit {
  Strings command;
  Environment env;
  int tasks = 1;  ///< that it takes to see all of the job's GPUs
};
/// Throws unless the job runs, since srun would wait for one that is pending.
SlurmVisit visit_slurm_job(const std::string& job, Environment env);

}  // namespace gpuseat::scheduler
