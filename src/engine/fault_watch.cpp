#include "engine/fault_watch.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "mps/control.h"
#include "os/files.h"

namespace gpuseat::engine {

bool FaultWatch::is_there(const Daemon& daemon) const {
  const auto seen = seen_.find(daemon.directory);
  if (seen != seen_.end() && seen->second.process && !os::is_running(*seen->second.process)) return false;
  const std::string socket = daemon.directory + "/control";
  if (os::exists(socket)) return true;
  // Its keeper puts back what a cleaner of /tmp has removed.
  const os::Deadline deadline = os::Deadline::after(1);
  for (os::Backoff backoff; !daemon.foreign && mps::await_files(daemon.directory) && !os::exists(socket) &&
                            backoff.wait(deadline);)
    continue;
  return os::exists(socket);
}

DaemonHealth FaultWatch::look(const Daemon& daemon) {
  const os::Deadline deadline(os::Milliseconds(5000));
  const mps::Control control = control_of(launch_, daemon);
  if (!is_there(daemon)) return {DaemonHealth::kGone};
  const bool known = seen_.contains(daemon.directory);
  auto answer = launch_.plan.mps.control_program ? control.servers(deadline) : std::nullopt;
  // A daemon that is only slow, or that cannot be asked, is given the benefit of the doubt.
  if (!answer && (deadline.passed() || !launch_.plan.mps.control_program)) return {};
  if (!answer && is_there(daemon)) answer = control.servers(deadline);
  if (!answer) return {DaemonHealth::kGone};
  const Ints& servers = *answer;
  Seen& seen = seen_[daemon.directory];
  bool faulted = !seen.servers.empty() && servers != seen.servers;
  for (const int server : servers) faulted = faulted || control.state(server, deadline) == "FAULT";
  seen.servers = servers;

  DaemonHealth fault{DaemonHealth::kFaulted};
  const auto process = mps::daemon_process(daemon.directory);
  if (process) seen.process = process->id;
  const std::string news =
      process ? os::read_from(process->env.get(mps::kLogVariable) + "/server.log", seen.log_size) : "";
  for (const std::string& line : split(known ? lower(news) : "", '\n')) {
    faulted = faulted || contains(line, "fatal gpu");
    if (!contains(line, "trigger") && !contains(line, "caused")) continue;
    // After the time and the server's own pid, which are in brackets.
    for (const std::string& word : words(line.substr(line.find(']') + 1))) {
      if (const auto pid = to_int(word.substr(0, word.find_first_of(".,)")))) fault.accused.push_back(*pid);
    }
  }
  return faulted ? fault : DaemonHealth();
}

bool FaultWatch::renew(const Daemon& daemon) {
  try {
    if (!daemon.foreign) renew_daemon(launch_, daemon);
  } catch (const Error&) {
    return false;
  }
  seen_.erase(daemon.directory);
  const os::Deadline deadline(os::Milliseconds(3000));
  for (os::Backoff backoff; look(daemon).state != DaemonHealth::kSound;) {
    if (!backoff.wait(deadline)) return false;
  }
  return true;
}

}  // namespace gpuseat::engine
