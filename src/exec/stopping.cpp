#include "exec/stopping.h"

#include <csignal>
#include <map>

#include "mps/control.h"
#include "os/files.h"
#include "rank/launchers.h"

namespace gpuseat::reserve {
namespace {

using Processes = std::vector<os::ProcessId>;

constexpr os::Milliseconds kPatience{10000};

Processes with_descendants(const Processes& roots) {
  Processes all;
  for (const os::ProcessId& root : roots) {
    if (holds(all, root) || !os::is_running(root)) continue;
    all.push_back(root);
    for (const os::ProcessId& process : os::descendants(root.pid)) intern(all, process);
  }
  return all;
}

bool is_launcher(const std::string& name) {
  const auto runs_it = [&](const rank::Launcher& launcher) { return holds(words(launcher.daemons), name); };
  return name == "gpuseat" || name == "srun" || name.starts_with("mpirun") || name.starts_with("mpiexec") ||
         std::any_of(rank::launchers().begin(), rank::launchers().end(), runs_it);
}

void cancel_gpu_work(const Processes& doomed, const Environment& env) {
  const auto program = os::find_program(mps::kControlProgram, env.get("PATH"));
  std::map<std::string, Ints> pids_at;
  for (const os::ProcessId& process : doomed) {
    if (const auto its = os::process_environment(process.pid))
      pids_at[its->find(mps::kPipeVariable).value_or(mps::kDefaultDirectory)].push_back(process.pid);
  }
  for (const auto& entry : pids_at) {
    if (!program || !os::exists(entry.first + "/control")) continue;
    mps::Control(*program, entry.first, env)
        .terminate_clients([&](int client) { return holds(entry.second, client); }, os::Deadline(kPatience));
  }
}

}  // namespace

void warn_program(const os::ProcessId& program) {
  for (const os::ProcessId& process : with_descendants({program})) {
    const auto status = os::process_status(process.pid);
    if (status && !is_launcher(status->name) && !os::would_die_of(process.pid, SIGUSR1))
      os::signal_process(process, SIGUSR1);
  }
}

void stop_program(const os::ProcessId& program, const Environment& env) {
  Processes processes{program};
  for (const int signal : {SIGTERM, SIGKILL}) {
    processes = with_descendants(processes);
    cancel_gpu_work(filtered(processes,
                             [&](const os::ProcessId& one) {
                               return signal == SIGKILL || os::would_die_of(one.pid, signal);
                             }),
                    env);
    for (const os::ProcessId& process : processes) {
      os::signal_process(process, signal);
      os::signal_process(process, SIGCONT);
    }
    const os::Deadline deadline(kPatience);
    std::erase_if(processes,
                  [&](const os::ProcessId& process) { return os::ProcessWatch(process).wait(deadline); });
  }
}

}  // namespace gpuseat::reserve
