#include "mps/inspect.h"

#include "mps/control.h"
#include "mps/survey.h"
#include "placement/sharing.h"

namespace gpuseat::mps {
namespace {

/// A client has the lower of its server's share and its own.
ClientState client_state(int pid, std::optional<double> share) {
  const auto env = os::process_environment(pid);
  if (const auto own = env ? to_double(env->get(placement::kShareVariable)) : std::nullopt) {
    share = std::min(*own, share.value_or(100));
  }
  return {pid, os::process_status(pid).value_or(os::ProcessStatus()).name, env ? share : std::nullopt};
}

void ask_daemon(DaemonState& daemon, const std::string& program, const Environment& env) {
  const os::Deadline deadline(os::Milliseconds(3000));
  const Control control(program, daemon.keeper.daemon.directory, env);
  if (const auto process = daemon_process(daemon.keeper.daemon.directory)) daemon.pid = process->id.pid;
  const auto servers = control.servers(deadline);
  daemon.answers = servers.has_value();
  for (const int pid : servers.value_or(Ints())) {
    ServerState server{pid, control.state(pid, deadline), control.share({pid}, deadline), {}};
    for (const int client : control.clients(pid, deadline))
      server.clients.push_back(client_state(client, server.share));
    daemon.servers.push_back(server);
  }
}

}  // namespace

std::vector<DaemonState> inspect(const std::vector<KeeperStatus>& keepers, const Environment& env) {
  Remarks unheard;
  MpsFacts facts = survey(env, unheard);
  std::vector<DaemonState> daemons;
  for (const KeeperStatus& keeper : keepers) {
    daemons.push_back({keeper});
    if (facts.foreign && facts.foreign->directory == keeper.daemon.directory) facts.foreign.reset();
  }
  if (facts.foreign)
    daemons.push_back({{{facts.foreign->directory, facts.foreign->mask.value_or("")}}, false});
  for (DaemonState& daemon : daemons)
    ask_daemon(daemon, facts.control_program.value_or(kControlProgram), env);
  return daemons;
}

}  // namespace gpuseat::mps
