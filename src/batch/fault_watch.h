#pragma once

#include <map>

#include "launch/launch.h"

namespace gpuseat::batch {

/// Notices that an MPS server has faulted. A server recovers when its clients have gone, so its state alone
/// can miss a fault; its log and its pid cannot.
class FaultWatch {
 public:
  explicit FaultWatch(const launch::Launch& launch) : launch_(launch) {}

  struct Fault {
    Ints accused;  ///< the processes that the server's log blames, if any
  };
  /// Whether the daemon has had a fault since it was last looked at.
  std::optional<Fault> look(const Daemon& daemon);
  /// For when the clients have gone: has the server replaced. False if it stays unusable.
  bool renew(const Daemon& daemon);

 private:
  struct Seen {
    Ints servers;
    off_t log_size = 0;
  };

  const launch::Launch& launch_;
  std::map<std::string, Seen> seen_;
};

}  // namespace gpuseat::batch
