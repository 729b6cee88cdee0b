#include "mps/keepers.h"

#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "gpu/interposer.h"
#include "mps/control.h"
#include "mps/keeper.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/local_socket.h"
#include "os/presence.h"
#include "os/process_list.h"
#include "os/spawn.h"

namespace gpuseat::mps {
namespace {

using os::Deadline;
using os::Descriptor;
using os::Milliseconds;

/// Past this the daemon's own sockets no longer fit a socket address, and it exits without a word.
constexpr std::size_t kLongestDirectory = 85;
/// The longest that a keeper takes to stop a daemon that will not quit.
constexpr Milliseconds kStopTime{7000};
constexpr Milliseconds kRestoreTime{3000};
constexpr int kMostSpawns = 3;

/// Tells this host's names from others' where /tmp is shared, and from those of a container with pids of its
/// own.
std::string local_prefix() {
  const auto pids = os::file_status("/proc/self/ns/pid");
  return sformat("mps-{}-", digest(sformat("{} {}", os::host_name(), pids ? pids->st_ino : 0)).substr(10));
}

Descriptor connected_with(const std::string& directory, std::string_view request) {
  Descriptor connection = os::connect_to(keeper_socket(directory));
  if (connection) os::send_message(connection, request);
  return connection;
}

}  // namespace

bool await_files(const std::string& directory) {
  const Deadline deadline(kRestoreTime);
  for (os::Backoff backoff; !os::exists(keeper_socket(directory));) {
    if (os::Presence().ids(directory).empty() || !backoff.wait(deadline)) return false;
  }
  return true;
}

std::string Keepers::directory_for(const Scope& scope, const std::string& gpus) const {
  return runtime_.file(local_prefix() + digest(gpuseat::join({scope.job, scope.step, gpus}, "\n")).substr(4));
}

Strings Keepers::directories() const {
  Strings found;
  for (const std::string& name : os::list_directory(runtime_.path(), local_prefix())) {
    if (name.ends_with(".sock")) found.push_back(runtime_.file(name.substr(0, name.rfind('.'))));
  }
  return found;
}

std::optional<KeeperStatus> Keepers::status(const std::string& directory) const {
  if (!os::exists(keeper_socket(directory))) return std::nullopt;
  runtime_.open();
  const Descriptor connection = connected_with(directory, "status");
  const auto reply = connection ? os::receive_message(connection, Deadline(kStopTime)) : std::nullopt;
  const Strings lines = split(reply.value_or(""), '\n');
  if (lines.size() != 7) return std::nullopt;
  return KeeperStatus{{directory, lines[4], "", {lines[0], lines[1]}, lines[2], lines[3]},
                      lines[5] == "1",
                      to_int(lines[6]).value_or(0)};
}

Strings Keepers::held_keys(const std::string& job) const {
  Strings keys;
  for (const std::string& directory : directories()) {
    const Strings lines = split(os::read_file(held_mark(directory)).value_or(""), '\n');
    if (lines.size() > 2 && lines[0] == job && runtime_.is_trusted() &&
        os::has_listener(keeper_socket(directory))) {
      keys.push_back(lines[2]);
    }
  }
  return keys;
}

std::vector<KeeperStatus> Keepers::all() const {
  std::vector<KeeperStatus> found;
  for (const std::string& directory : directories()) {
    if (auto keeper = status(directory)) found.push_back(std::move(*keeper));
  }
  return found;
}

void Keepers::spawn(const DaemonSpec& daemon) const {
  Environment env = setup_.env;
  // What is meant for one client would become every client's limit.
  env.apply(gpu::without_interposer(env));
  env.remove_starting_with("CUDA_MPS_");
  env.remove_starting_with("CUDA_DEVICE_MAX_");
  // A daemon may serve other launches too, so it belongs to the tree of none.
  env.apply({{os::kDetachVariable, "1"},
             {os::kWithinVariable, std::nullopt},
             {kPipeVariable, daemon.directory},
             {kLogVariable, daemon.log_directory.empty() ? daemon.directory + "/logs" : daemon.log_directory},
             {"CUDA_MPS_PROTOCOL_VERSION", "2"},
             {"CUDA_VISIBLE_DEVICES", daemon.mask},
             {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}});
  const Strings command{os::own_executable(),
                        kKeeperCommand,
                        setup_.runtime_parent,
                        setup_.control_program,
                        std::to_string(std::min<Milliseconds::rep>(setup_.timeout.count(), 3600000)),
                        gpuseat::join({daemon.scope.job, daemon.scope.step, daemon.key, daemon.label}, "\n")};
  const std::string socket = keeper_socket(daemon.directory);
  os::Pipe complaint = os::make_pipe();
  os::fork_detached([&] {
    // From the first moment, or a cleaner could let a second keeper in.
    const os::Presence presence;
    presence.show(daemon.directory, ::getpid());
    // Made here, where a rank that is killed cannot leave it without a keeper.
    ::unlink(socket.c_str());
    const Descriptor listener = os::listen_at(socket);
    if (!listener) return complaint.write_end.write_all(errno_text(errno)) ? 0 : 1;
    // A launcher waits for whoever holds its pipes.
    os::keep_only_descriptors({-1, -1, -1, listener.get(), presence.descriptor()});
    os::reset_signals({SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGUSR1, SIGUSR2, SIGXCPU});
    if (setup_.cpus.empty() || !os::set_affinity(setup_.cpus))
      static_cast<void>(os::set_affinity(os::cpuset()));
    return os::execute(command, env);
  });
  complaint.write_end.close();
  const std::string reason = complaint.read_end.read_until_closed(Deadline(kStopTime)).value_or("");
  if (reason.empty()) return;
  throw Error(sformat("cannot make the socket {}: {}", quoted(socket), reason),
              "name a node-local directory with GPUSEAT_RUNTIME_DIR");
}

Strings Keepers::stale() const {
  return filtered(directories(),
                  [](const std::string& directory) { return !os::has_listener(keeper_socket(directory)); });
}

void Keepers::sweep_locked() const {
  for (const std::string& directory : stale()) {
    if (const auto orphan = daemon_process(directory)) {
      spawn({directory, orphan->env.get("CUDA_VISIBLE_DEVICES"), orphan->env.get(kLogVariable), {}});
    } else {
      os::remove_tree(directory);
      ::unlink(held_mark(directory).c_str());
      ::unlink(keeper_socket(directory).c_str());
    }
  }
}

void Keepers::sweep() const {
  if (directories().empty()) return;
  const Descriptor lock = runtime_.lock();
  sweep_locked();
}

Ticket Keepers::send(const DaemonSpec& daemon, const std::string& request) const {
  if (daemon.directory.size() > kLongestDirectory) {
    throw Error(sformat("MPS cannot use {}, which is longer than {} bytes", quoted(daemon.directory),
                        kLongestDirectory),
                "name a shorter directory with GPUSEAT_RUNTIME_DIR");
  }
  for (int attempt = 1;; ++attempt) {
    await_files(daemon.directory);
    const Descriptor lock = runtime_.lock();
    Ticket ticket{daemon, request, connected_with(daemon.directory, request)};
    // A full queue is no sign of a dead keeper; wait() asks again.
    if (ticket.connection || errno == EAGAIN) return ticket;
    // A cleaner may have come since the wait, and two keepers would remove each other's files.
    if (attempt < kMostSpawns && !os::Presence().ids(daemon.directory).empty()) continue;
    try {
      spawn(daemon);
    } catch (const Error&) {
      // A cleaner may have removed the directory since it was locked.
      if (attempt == kMostSpawns) throw;
      continue;
    }
    ticket.connection = connected_with(daemon.directory, request);
    sweep_locked();
    return ticket;
  }
}

Ticket Keepers::join(const DaemonSpec& daemon, const os::ProcessId& process, bool hurry) const {
  return send(daemon, sformat("join {} {}{}", process.pid, process.started, hurry ? " hurry" : ""));
}

Ticket Keepers::hold(const DaemonSpec& daemon, const os::ProcessId& process) const {
  return send(daemon, sformat("hold {} {}", process.pid, process.started));
}

Ticket Keepers::renew(const DaemonSpec& daemon, const os::ProcessId& process) const {
  return send(daemon, sformat("renew {} {}", process.pid, process.started));
}

double Keepers::wait(Ticket& ticket) const {
  const Deadline deadline(setup_.timeout + kStopTime);
  os::Backoff backoff;
  for (int deaths = 0; deaths < 3 && !deadline.passed();) {
    if (ticket.connection) {
      const std::string reply = os::receive_message(ticket.connection, deadline).value_or("");
      const std::string rest = reply.substr(reply.find(' ') + 1);
      if (reply.starts_with("ready ")) return to_double(rest).value_or(100);
      if (reply.starts_with("failed ")) throw Error::relayed(rest);
      ++deaths;
    }
    if (backoff.wait(deadline)) ticket = send(ticket.daemon, ticket.request);
  }
  throw Error(sformat("the keeper of the MPS daemon at {} gives no answer", quoted(ticket.daemon.directory)),
              "end this user's gpuseat-keeper process, or pass --mps off");
}

void Keepers::leave(const std::string& directory) const {
  const Descriptor connection = connected_with(directory, sformat("leave {}", ::getpid()));
  if (connection) os::receive_message(connection, Deadline(kStopTime));
}

std::vector<int> Keepers::stop(const std::vector<KeeperStatus>& keepers) const {
  std::vector<Descriptor> connections;
  connections.reserve(keepers.size());
  if (!keepers.empty()) {
    const Descriptor lock = runtime_.lock();
    for (const KeeperStatus& keeper : keepers)
      connections.push_back(connected_with(keeper.daemon.directory, "stop"));
  }
  const Deadline deadline(kStopTime);
  std::vector<int> left;
  for (const Descriptor& connection : connections) {
    const Strings reply =
        words(connection ? os::receive_message(connection, deadline).value_or("") : "stopped");
    left.push_back(reply.empty() ? -1 : to_int(reply.back()).value_or(0));
  }
  return left;
}

}  // namespace gpuseat::mps
