#pragma once

#include <map>
#include <memory>

#include "launch/launch.h"
#include "os/signals.h"
#include "os/spawn.h"

namespace gpuseat::batch {

struct Assignment {
  Strings command;
  Environment env;
  std::string directory;       ///< empty for the current one
  const Seat* seat = nullptr;  ///< null for a process that seats its own
  int output = -1;
  int claim = -1;  ///< a descriptor that the process is to keep open
};

/// Seated processes, each with a process group of its own. None outlives this object or, if that is killed,
/// this process: a guardian process then stops them.
class Crew {
 public:
  /// `launch` has the daemons that the processes attach to.
  explicit Crew(const launch::Launch& launch);
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() = default;

  pid_t start(const Assignment& assignment);
  /// MPS cancels their GPU work; then they get SIGTERM, and SIGKILL if they outlast the grace.
  void stop(const Ints& pids, os::Milliseconds grace);

  struct Events {
    Ints signals;
    std::vector<std::pair<pid_t, int>> ended;  ///< with the status, once the whole group has gone
  };
  /// Returns as soon as something has happened.
  Events wait(const os::Deadline& deadline);

 private:
  struct Member {
    int slot = 0;
    std::optional<int> status;
    std::optional<os::Deadline> kill_at;
  };
  struct Unmap {
    void operator()(pid_t* table) const;
  };

  void collect(Events& events);

  const launch::Launch& launch_;
  os::ChildStatusGuard child_statuses_;
  os::HeldSignals signals_;
  std::unique_ptr<pid_t, Unmap> groups_;  ///< shared with the guardian
  os::Descriptor lifeline_;
  std::map<pid_t, Member> members_;
};

}  // namespace gpuseat::batch
