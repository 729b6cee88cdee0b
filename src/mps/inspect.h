#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mps/keepers.h"

namespace gpuseat::mps {

struct ClientState {
  int pid = 0;
  std::string name;
  std::optional<double> share;
};

struct ServerState {
  int pid = 0;
  std::string state;  ///< empty where the driver does not say
  std::optional<double> share;
  std::vector<ClientState> clients;
};

struct DaemonState {
  KeeperStatus keeper;  ///< only its directory and mask, for a daemon that is not gpuseat's
  bool ours = true;
  bool answers = false;
  std::optional<int> pid;
  std::vector<ServerState> servers;
};

/// The daemons of these keepers, and any other that a program started in `env` would attach to.
std::vector<DaemonState> inspect(const std::vector<KeeperStatus>& keepers, const Environment& env);

}  // namespace gpuseat::mps
