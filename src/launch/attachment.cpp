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
         scheduler::ends_with_its_step();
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
  // A card in exclusive mode takes only one server.
  const auto is_exclusive = [&](int at) { return plan.node.gpus[at].mode == gpu::ComputeMode::kExclusive; };
  const bool is_common = daemon.running || std::ranges::any_of(daemon.serves, is_exclusive);
  const std::string key = plan.key(daemon) + (is_common ? "" : launch.server_group);
  mps::DaemonSpec spec{keepers_for(launch).directory_for(scope, key),
                       placement::daemon_mask(plan, daemon),
                       "",
                       scope,
                       key,
                       plan.node.gpu_labels(daemon.serves)};
  if (!plan.options.mps_log_directory.empty()) {
    std::string name = join(filtered(Strings{launch.host, scope.job, scope.step, "gpu" + spec.label},
                                     [](const std::string& part) { return !part.empty(); }),
                            "-");
    if (key != plan.key(daemon)) name += "-" + digest(key).substr(8);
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

mps::Control control_of(const Launch& launch, const Daemon& daemon) {
  return {launch.plan.mps.control_program.value_or(mps::kControlProgram), daemon.directory, launch.env};
}

double imposed_share(const Launch& launch, const Daemon& daemon) {
  const MpsFacts& facts = launch.plan.mps;
  if (!daemon.running) return 100;
  if (!facts.control_program) return facts.foreign ? facts.foreign->default_share.value_or(100) : 100;
  const os::Deadline deadline = os::Deadline::after(3);
  const mps::Control control = control_of(launch, daemon);
  return control.share(control.servers(deadline).value_or(Ints()), deadline).value_or(0);
}

void renew_daemon(const Launch& launch, const Daemon& daemon) {
  const mps::Keepers keepers = keepers_for(launch);
  mps::Ticket ticket =
      keepers.renew(daemon_spec(launch, daemon, scope_of(launch, daemon)), os::own_process());
  keepers.wait(ticket);
}

}  // namespace gpuseat::launch
