#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "os/descriptor.h"

namespace gpuseat::os {

/// For a fork that has just failed.
Error cannot_fork();
/// Runs `body` in a forked child, which exits with the result. An exception gives status 125.
pid_t fork_child(const std::function<int()>& body);
/// Runs `body` in a session of its own, as no child of ours: a program must not find children it never made.
void fork_detached(const std::function<int()>& body);

/// In a child: makes these descriptors 0, 1, 2 and so on (/dev/null for -1), and closes every other.
void keep_only_descriptors(const std::vector<int>& sources);
/// In a child that does not exec: closes what an exec would, but for the ones named.
void close_own_descriptors(const std::vector<int>& kept);
/// Keeps the sockets that this process has open from the programs that it starts. Files and pipes pass.
void close_sockets_on_exec();
/// In a child: no signal blocked or ignored, but for the ones named.
void reset_signals(const std::vector<int>& ignored = {});
/// The list that exec takes, pointing into `strings`.
std::vector<char*> pointers(Strings& strings);
/// Becomes the program, found as a shell would find it. Returns errno if that fails.
int execute(const Strings& command, const Environment& env);
/// Becomes this very build of gpuseat, even if its file has been replaced or removed.
int execute_self(const Strings& arguments, const Environment& env);

/// An exit status as a shell gives it: 128 plus the signal for a process that was killed.
int shell_status(int wait_status);

/// Keeps the exit statuses of children readable even if SIGCHLD came in ignored, and restores that
/// afterwards.
class ChildStatusGuard {
 public:
  ChildStatusGuard();
  ChildStatusGuard(const ChildStatusGuard&) = delete;
  ChildStatusGuard& operator=(const ChildStatusGuard&) = delete;
  ~ChildStatusGuard() { restore(); }
  void restore() const;

 private:
  bool was_ignored_ = false;
};

struct Finished {
  std::optional<int> status;  ///< absent when the deadline passed and the child was killed
  std::string output;
};

/// Runs `body` in a child and collects what it writes to the descriptor it is given.
Finished run_forked(const std::function<int(const Descriptor&)>& body, const Deadline& deadline);

struct Helper {
  Strings command;
  Environment env;
  std::string input = {};
  std::vector<int> ignored_signals = {};
};

/// Runs a helper program with none of our descriptors, and collects its output and errors.
Finished run_helper(const Helper& helper, const Deadline& deadline);

/// A helper that runs on while we do, and after us, in a session of its own.
class Background {
 public:
  explicit Background(const Helper& helper);

  /// Its status, once it has ended.
  [[nodiscard]] std::optional<int> status() const;
  [[nodiscard]] std::string output() const;
  void terminate() const;

 private:
  Descriptor output_ = memory_file();
  /// The helper's pid and then its status, a line each, from the process that waits for it.
  Descriptor notes_ = memory_file();
};

}  // namespace gpuseat::os
