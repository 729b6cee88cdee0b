#include "launch/attachment.h"

#include <cmath>

#include "base/error.h"
#include "mps/control.h"
#include "os/files.h"
#include "placement/seat_environment.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::launch {
namespace {

/// Slurm ends a step's processes with the step, so there a daemon serves no other.
mps::Scope scope_of(const Launch& launch, const Daemon& daemon) {
  return {launch.job.name(), daemon.running ? "" : launch.job.step};
}

bool dies_with_step(const Launch& launch, const Daemon& daemon) {
  return !scope_of(launch, daemon).step.empty() && launch.who.launcher != nullptr &&
         os::in_slurm_step_cgroup();
}

mps::Ticket join_daemon(const Launch& launch, const mps::Keepers& keepers, const Daemon& daemon,
                        const os::ProcessId& process) {
  return keepers.join(daemon_spec(launch, daemon, scope_of(launch, daemon)), process,
                      dies_with_step(launch, daemon));
}

/// Someone may have set a share on the running daemon by hand.
void check_imposed_share(const Plan& plan, const Daemon& daemon, double imposed) {
  if (imposed >= plan.options.share.value_or(100) || plan.options.share_unchecked) return;
  for (const int gpu : daemon.gpus) {
    placement::require_safe_share(
        plan.node.gpus[gpu], imposed,
        sformat("the share of {} that the MPS daemon at {} imposes", imposed, quoted(daemon.directory)));
  }
}

}  // namespace

mps::Keepers keepers_for(const Launch& launch) {
  const Plan& plan = launch.plan;
  const CoreAllocation& cores = plan.allocation.cores;
  return mps::Keepers({os::absolute_path(plan.options.runtime_parent),
                       plan.mps.control_program.value_or(mps::kControlProgram), launch.env,
                       cores.keep ? cores.widest : cores.common,
                       os::Milliseconds(std::llround(plan.options.mps_timeout_seconds * 1000))});
}

mps::DaemonSpec daemon_spec(const Launch& launch, const Daemon& daemon, const mps::Scope& scope) {
  const Plan& plan = launch.plan;
  mps::DaemonSpec spec{keepers_for(launch).directory_for(scope, plan.key(daemon)),
                       placement::daemon_mask(plan, daemon),
                       "",
                       scope,
                       plan.key(daemon),
                       plan.node.gpu_labels(daemon.serves)};
  if (!plan.options.mps_log_directory.empty()) {
    std::string name = join(filtered(Strings{launch.host, scope.job, scope.step, "gpu" + spec.label},
                                     [](const std::string& part) { return !part.empty(); }),
                            "-");
    std::replace(name.begin(), name.end(), '/', '.');
    spec.log_directory = sformat("{}/{}", os::absolute_path(plan.options.mps_log_directory), name);
  }
  return spec;
}

void locate_daemons(Launch& launch) {
  for (Daemon& daemon : launch.plan.daemons) {
    if (!daemon.foreign) daemon.directory = daemon_spec(launch, daemon, scope_of(launch, daemon)).directory;
  }
}

void attach(Launch& launch, const Ints& ranks, std::optional<os::ProcessId> instead) {
  Plan& plan = launch.plan;
  Ints wanted;
  for (const int rank : ranks) {
    const int daemon = plan.seats[rank].daemon;
    if (daemon >= 0 && !plan.daemons[daemon].foreign) intern(wanted, daemon);
  }
  if (wanted.empty()) return;
  const auto attempt = [&](int daemon, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      if (plan.daemons[daemon].required) throw;
      intern(plan.remarks.own_warnings,
             Warning{"mps-failed", "ranks time-slice their GPU without MPS, because " + error.cause(),
                     error.remedy()});
      placement::do_without(plan, daemon);
    }
  };
  const mps::Keepers keepers = keepers_for(launch);
  std::map<int, mps::Ticket> tickets;
  for (const int daemon : wanted) {
    attempt(daemon, [&] {
      tickets.emplace(
          daemon, join_daemon(launch, keepers, plan.daemons[daemon], instead ? *instead : os::own_process()));
    });
  }
  for (auto& entry : tickets) {
    double imposed = 100;
    attempt(entry.first, [&] { imposed = keepers.wait(entry.second); });
    check_imposed_share(plan, plan.daemons[entry.first], imposed);
  }
}

void attach_process(const Launch& launch, int rank, const os::ProcessId& process) {
  const int daemon = launch.plan.seats[rank].daemon;
  if (daemon < 0 || launch.plan.daemons[daemon].foreign) return;
  // The keeper reads the request whether or not anyone waits for its answer.
  static_cast<void>(join_daemon(launch, keepers_for(launch), launch.plan.daemons[daemon], process));
}

void detach(const Launch& launch) {
  for (const Daemon& daemon : launch.plan.daemons) {
    if (!daemon.foreign) keepers_for(launch).leave(daemon.directory);
  }
}

mps::Control control_of(const Launch& launch, const Daemon& daemon) {
  return {launch.plan.mps.control_program.value_or(mps::kControlProgram), daemon.directory, launch.env};
}

void renew_daemon(const Launch& launch, const Daemon& daemon) {
  const mps::Keepers keepers = keepers_for(launch);
  mps::Ticket ticket =
      keepers.renew(daemon_spec(launch, daemon, scope_of(launch, daemon)), os::own_process());
  keepers.wait(ticket);
}

void terminate_clients(const Launch& launch, const std::function<bool(pid_t)>& chosen) {
  if (!launch.plan.mps.control_program) return;
  const os::Deadline deadline(os::Milliseconds(10000));
  for (const Daemon& daemon : launch.plan.daemons)
    control_of(launch, daemon).terminate_clients(chosen, deadline);
}

}  // namespace gpuseat::launch
