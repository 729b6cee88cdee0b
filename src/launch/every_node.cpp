#include "launch/every_node.h"

#include <csignal>

#include "base/error.h"
#include "os/files.h"
#include "rank/job.h"

namespace gpuseat::launch {
namespace {

/// srun would take the job's request for each task as its own, and give this one task a part of the node.
Environment without_task_requests(Environment env) {
  for (const char* prefix : {"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_GPUS_PER_TASK", "SLURM_TRES_",
                             "SLURM_GPU_BIND", "SLURM_CPU_BIND", "SLURM_CPUS_PER_", "SRUN_CPUS_PER_TASK",
                             "SLURM_DISTRIBUTION", "SLURM_EXACT", "SLURM_LABELIO"}) {
    env.remove_starting_with(prefix);
  }
  return env;
}

/// Each host, with the position of its first slot.
std::vector<std::pair<std::string, int>> distinct_hosts(const Environment& env, const rank::Job& job) {
  const Strings slots = rank::slot_hosts(rank::look_around(env), job);
  Strings seen;
  std::vector<std::pair<std::string, int>> hosts;
  for (int slot = 0; slot < length(slots); ++slot) {
    if (intern(seen, slots[slot]) == length(hosts)) hosts.emplace_back(slots[slot], slot);
  }
  if (hosts.empty())
    throw Error("the job's list of hosts cannot be read",
                "run this from the job script, or leave out --all-nodes");
  return hosts;
}

std::vector<Strings> launcher_calls(const Environment& env, bool as_the_jobs_tasks) {
  const rank::Job job = rank::find_job(env);
  if (job.scheduler == rank::Scheduler::kSlurm) {
    const std::string nodes = env.find("SLURM_JOB_NUM_NODES").value_or("1");
    Strings call{"srun",         "--job-name=gpuseat-mps", "--overlap", "--mpi=none", "--export=ALL",
                 "--input=none", "--kill-on-bad-exit=1",   "--quiet"};
    if (!as_the_jobs_tasks)
      append(call, {"--nodes=" + nodes, "--ntasks=" + nodes, "--ntasks-per-node=1", "--whole"});
    return {call};
  }
  if (job.scheduler == rank::Scheduler::kLsf) {
    Strings hosts;
    for (const auto& host : distinct_hosts(env, job)) hosts.push_back(host.first);
    return {{"blaunch", "-z", join(hosts, " "), "-no-shell"}};
  }
  if (job.scheduler != rank::Scheduler::kPbs)
    throw Error("--all-nodes works under Slurm, PBS and LSF", "leave it out");
  std::vector<Strings> calls;
  for (const auto& host : distinct_hosts(env, job)) {
    // pbsdsh passes on none of the script's variables.
    calls.push_back({"pbsdsh", "-n", std::to_string(host.second), "--", "/usr/bin/env",
                     "PATH=" + env.get("PATH"), "LD_LIBRARY_PATH=" + env.get("LD_LIBRARY_PATH")});
  }
  return calls;
}

}  // namespace

EveryNode::EveryNode(const Strings& arguments, const Environment& env, Reach reach) {
  // Slurm gives no task more GPUs than the job asked for each.
  const bool as_the_jobs_tasks = reach == Reach::kGpus && env.has("SLURM_GPUS_PER_TASK");
  for (Strings& command : launcher_calls(env, as_the_jobs_tasks)) {
    command.push_back(os::own_executable());
    append(command, arguments);
    calls_.emplace_back(
        os::Helper{command, as_the_jobs_tasks ? env : without_task_requests(env), "", {SIGUSR1, SIGUSR2}});
  }
}

bool EveryNode::ended() const {
  return std::all_of(calls_.begin(), calls_.end(),
                     [](const os::Background& call) { return call.status().has_value(); });
}

bool EveryNode::failed() const {
  // pbsdsh exits with 0 whatever became of its task.
  const auto has_failed = [](const os::Background& call) {
    const std::string output = call.output();
    return call.status() > 0 || (contains(output, ": task 0x") && contains(output, " exit status ")) ||
           contains(output, " on spawn");
  };
  return std::any_of(calls_.begin(), calls_.end(), has_failed);
}

std::string EveryNode::output() const {
  std::string all;
  for (const os::Background& call : calls_) all += call.output();
  return all;
}

void EveryNode::terminate() const {
  for (const os::Background& call : calls_) call.terminate();
}

}  // namespace gpuseat::launch
