#include "daemons/job_daemons.h"

#include <csignal>

#include "base/error.h"
#include "launch/attachment.h"
#include "mps/control.h"
#include "mps/keeper.h"
#include "os/files.h"
#include "os/local_socket.h"

namespace gpuseat::daemons {
namespace {

mps::DaemonSpec job_daemon(const Launch& launch, const Daemon& daemon) {
  return daemon_spec(launch, daemon, {launch.job.name(), ""});
}

std::vector<Daemon> own_daemons(const Launch& launch) {
  return filtered(launch.plan.daemons, [](const Daemon& daemon) { return !daemon.foreign; });
}

/// The control program ignores what it does not understand, so each limit is read back from the server.
void set_limits(const Launch& launch, const Daemon& daemon) {
  const Options& options = launch.plan.options;
  if (!options.share && !options.memory_limit_mib) return;
  const os::Deadline deadline(os::Milliseconds(10000));
  const mps::Control control = control_of(launch, {.directory = job_daemon(launch, daemon).directory});
  const Ints servers = control.servers(deadline).value_or(Ints());
  bool done = !servers.empty();
  if (options.share) done = done && control.set_share(servers.front(), *options.share, deadline);
  for (int ordinal = 0; options.memory_limit_mib && ordinal < length(daemon.gpus); ++ordinal) {
    done = done && control.set_memory_limit(servers.front(), ordinal, *options.memory_limit_mib, deadline);
  }
  if (!done)
    throw Error("the MPS server did not take the share or memory limit",
                "give them to `gpuseat run` instead");
}

}  // namespace

Launch prepare_daemons(Options options, const Environment& env) {
  if (options.gpus_per_rank == 0) throw Error("MPS needs a GPU", "leave out --gpus-per-rank 0");
  options.mps = MpsMode::kOn;
  options.gpus_asked_by = "`gpuseat mps`";
  options.gpus_per_rank = options.gpus_per_rank.value_or(1);
  options.map_gpu.clear();
  options.ranks.reset();
  options.profile.reset();
  options.cores_per_rank.reset();
  options.auto_share = false;
  options.local_rank = 0;
  options.local_size = 1;
  return launch::prepare(options, env, launch::Purpose::kWholeNode);
}

os::ProcessId natural_holder(const Launch& launch) {
  if (launch.job.scheduler == rank::Scheduler::kNone) return {};
  const rank::Surroundings around = rank::look_around(launch.env);
  if (const rank::Ancestor* leader = rank::job_leader(around, launch.job)) return leader->id;
  if (launch.who.launcher == nullptr) return {};
  throw Error(sformat("daemons that a task of {} starts would not last as long as the job",
                      launch.who.launcher->name),
              "run `gpuseat mps start --all-nodes` once, from the job script");
}

void hold_daemons(const Launch& launch, const os::ProcessId& holder) {
  const mps::Keepers keepers = keepers_for(launch);
  const std::vector<Daemon> daemons = own_daemons(launch);
  std::vector<mps::Ticket> tickets;
  std::vector<mps::KeeperStatus> fresh;
  try {
    for (const Daemon& daemon : daemons) {
      tickets.push_back(keepers.hold(job_daemon(launch, daemon), holder));
      if (!daemon.running) fresh.push_back({tickets.back().daemon});
    }
    for (mps::Ticket& ticket : tickets) keepers.wait(ticket);
    for (const Daemon& daemon : daemons) set_limits(launch, daemon);
  } catch (const Error&) {
    static_cast<void>(keepers.stop(fresh));
    throw;
  }
}

void hold_until_stopped(const Launch& launch) {
  // At the job's end the keepers get SIGTERM too, and Slurm kills them as soon as this process has gone.
  for (const int signal : {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU})
    static_cast<void>(std::signal(signal, SIG_IGN));
  sigset_t termination;
  sigemptyset(&termination);
  sigaddset(&termination, SIGTERM);
  ::pthread_sigmask(SIG_BLOCK, &termination, nullptr);
  // A Flux broker that is killed ends nothing that it started.
  const rank::Surroundings around = rank::look_around(launch.env);
  const rank::Ancestor* leader = rank::job_leader(around, launch.job);
  hold_daemons(launch, os::own_process());

  for (const Daemon& daemon : own_daemons(launch)) {
    const std::string socket = mps::keeper_socket(job_daemon(launch, daemon).directory);
    for (timespec patience{0, 250000000}; os::has_listener(socket);) {
      if (leader != nullptr && !os::is_running(leader->id)) return;
      if (::sigtimedwait(&termination, nullptr, &patience) != SIGTERM) continue;
      static_cast<void>(keepers_for(launch).stop(held_daemons(launch)));
      patience.tv_nsec = 5000000;
    }
  }
}

std::vector<mps::KeeperStatus> held_daemons(const Launch& launch) {
  std::vector<mps::KeeperStatus> held;
  for (const Daemon& daemon : launch.plan.daemons) {
    const auto keeper =
        keepers_for(launch).status(daemon.foreign ? daemon.directory : job_daemon(launch, daemon).directory);
    if (keeper && keeper->held) held.push_back(*keeper);
  }
  return held;
}

}  // namespace gpuseat::daemons
