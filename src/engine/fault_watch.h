#pragma once

#include <map>

#include "launch/launch.h"

namespace gpuseat::engine {

using launch::Launch;

struct DaemonHealth {
  enum State { kSound, kFaulted, kGone };

  State state = kSound;
  Ints accused = {};  ///< the processes that the server's log blames for a fault, if any
};

/// Notices that an MPS server has faulted, or that its daemon has died. A server recovers when its clients
/// have gone, so its state alone can miss a fault; its log and its pid cannot.
class FaultWatch {
 public:
  explicit FaultWatch(const Launch& launch) : launch_(launch) {}

  /// What has happened to the daemon since it was last looked at.
  DaemonHealth look(const Daemon& daemon);
  /// Whether a new client would find the daemon. Cheap, since it asks nothing.
  [[nodiscard]] bool is_there(const Daemon& daemon) const;
  /// For when the clients have gone: has the daemon replaced. False if it stays unusable.
  bool renew(const Daemon& daemon);
  void forget(const std::string& directory) { seen_.erase(directory); }

 private:
  struct Seen {
    Ints servers;
    off_t log_size = 0;
    std::optional<os::ProcessId> process;
  };

  const Launch& launch_;
  std::map<std::string, Seen> seen_;
};

}  // namespace gpuseat::engine
