#include "batch/fault_watch.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "mps/control.h"
#include "os/files.h"

namespace gpuseat::batch {

std::optional<FaultWatch::Fault> FaultWatch::look(const Daemon& daemon) {
  const os::Deadline deadline(os::Milliseconds(5000));
  const mps::Control control = launch::control_of(launch_, daemon);
  const bool known = seen_.contains(daemon.directory);
  Seen& seen = seen_[daemon.directory];
  const Ints servers = control.servers(deadline).value_or(Ints());
  bool faulted = !seen.servers.empty() && servers != seen.servers && !deadline.passed() &&
                 launch_.plan.mps.control_program;
  for (const int server : servers) faulted = faulted || control.state(server, deadline) == "FAULT";
  seen.servers = servers;

  Fault fault;
  const auto process = mps::daemon_process(daemon.directory);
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
  return faulted ? std::optional(fault) : std::nullopt;
}

bool FaultWatch::renew(const Daemon& daemon) {
  try {
    if (!daemon.foreign) launch::renew_daemon(launch_, daemon);
  } catch (const Error&) {
    return false;
  }
  seen_.erase(daemon.directory);
  const os::Deadline deadline(os::Milliseconds(3000));
  for (os::Backoff backoff; look(daemon);) {
    if (!backoff.wait(deadline)) return false;
  }
  return true;
}

}  // namespace gpuseat::batch
