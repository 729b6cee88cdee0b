#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "os/descriptor.h"

namespace gpuseat::os {

/// A process for good: pids are reused, but not with the same start time.
struct ProcessId {
  pid_t pid = 0;
  std::uint64_t started = 0;
  bool operator==(const ProcessId&) const = default;
};

struct ProcessStatus {
  ProcessId id;
  pid_t parent = 0;
  std::string name;
  bool stopped = false;  ///< as by Ctrl-Z
  bool is_thread = false;
  bool is_loading = false;  ///< in the middle of an exec, or out of our sight
};

/// Nothing for a process that has ended, even if it has not been reaped.
std::optional<ProcessStatus> process_status(pid_t pid);
ProcessId own_process();
bool is_running(const ProcessId& process);
/// The variables that a process started with, if it is this user's.
std::optional<Environment> process_environment(pid_t pid);
/// Its words, as far as `limit` bytes go; none if it has ended.
Strings process_command(pid_t pid, std::size_t limit);
/// Overwrites this process's arguments, as `ps` shows them, with words of the same lengths. `shown` is
/// without the program's name.
void overwrite_arguments(char** arguments, const Strings& shown);
/// Whether /proc is mounted so that users cannot see each other's processes.
bool processes_are_hidden();
/// The number, for a user who has no name.
std::string user_name(uid_t user);
/// The one place that sends signals. A pid that has passed to another process gets none.
void signal_process(const ProcessId& process, int signal);

/// Tells when a process has ended, which need not be our child.
class ProcessWatch {
 public:
  explicit ProcessWatch(const ProcessId& process);

  [[nodiscard]] const ProcessId& process() const { return process_; }
  /// Readable once the process has ended. Negative before Linux 5.3: then ask ended() from time to time.
  [[nodiscard]] int descriptor() const { return handle_.get(); }
  [[nodiscard]] bool ended() const;
  [[nodiscard]] bool wait(const Deadline& deadline) const;

 private:
  ProcessId process_;
  Descriptor handle_;
  Stopwatch age_;
};

}  // namespace gpuseat::os
