#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/id_set.h"
#include "os/process.h"
#include "os/runtime_directory.h"

namespace gpuseat::mps {

/// What a daemon belongs to, besides its user, host and GPUs.
struct Scope {
  std::string job;
  std::string step;
};

struct DaemonSpec {
  std::string directory;
  std::string mask;
  std::string log_directory;  ///< empty for logs that go with the daemon
  Scope scope;
  std::string key;    ///< names its GPUs for gpuseat
  std::string label;  ///< and for people
};

struct KeeperStatus {
  DaemonSpec daemon;
  bool held = false;  ///< by `gpuseat mps start`
  int processes = 0;
};

/// A request that is on its way, so that several daemons can start at once.
struct Ticket {
  DaemonSpec daemon;
  std::string request;
  os::Descriptor connection;
};

/// If a cleaner has removed the files of a keeper that lives, waits until it has put them back. Whether they
/// are there.
bool await_files(const std::string& directory);

/// This user's keepers on this node, seen from outside. keeper.h has the protocol.
class Keepers {
 public:
  struct Setup {
    std::string runtime_parent;
    std::string control_program;
    Environment env;
    IdSet cpus;  ///< for a daemon, whose server inherits them
    os::Milliseconds timeout{};
  };

  explicit Keepers(Setup setup) : setup_(std::move(setup)), runtime_(setup_.runtime_parent) {}

  /// The pipe directory of the daemon for `gpus`, which is any text that names them and no others.
  [[nodiscard]] std::string directory_for(const Scope& scope, const std::string& gpus) const;
  [[nodiscard]] std::optional<KeeperStatus> status(const std::string& directory) const;
  [[nodiscard]] std::vector<KeeperStatus> all() const;
  /// The keys of the daemons that are held for a job. Waits for no keeper, since every rank asks.
  [[nodiscard]] Strings held_keys(const std::string& job) const;

  /// Asks that the daemon run for as long as a process does, and starts its keeper if there is none.
  [[nodiscard]] Ticket join(const DaemonSpec& daemon, const os::ProcessId& process, bool hurry) const;
  /// Likewise, but `stop` ends it sooner. Without a process, only `stop` does.
  [[nodiscard]] Ticket hold(const DaemonSpec& daemon, const os::ProcessId& process) const;
  /// Like join(), with a new daemon in place of one that has no clients.
  [[nodiscard]] Ticket renew(const DaemonSpec& daemon, const os::ProcessId& process) const;
  /// Returns the share that the daemon imposes, once it is ready. Throws if it cannot be had.
  double wait(Ticket& ticket) const;

  /// Ends holds. Returns, for each daemon, how many processes still keep it running; -1 if its keeper is
  /// silent.
  [[nodiscard]] std::vector<int> stop(const std::vector<KeeperStatus>& keepers) const;
  /// Takes back this process's joins, and returns once the daemon has stopped or is known to be needed still.
  void leave(const std::string& directory) const;

  /// Of all this user's keepers on this host, living or not.
  [[nodiscard]] Strings directories() const;
  /// The directories that killed keepers left.
  [[nodiscard]] Strings stale() const;
  /// Clears away what killed keepers left. A daemon that outlived its keeper gets a new one to stop it.
  void sweep() const;

 private:
  [[nodiscard]] Ticket send(const DaemonSpec& daemon, const std::string& request) const;
  void spawn(const DaemonSpec& daemon) const;
  void sweep_locked() const;

  Setup setup_;
  os::RuntimeDirectory runtime_;
};

}  // namespace gpuseat::mps
