#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "os/process.h"

/// Finding processes without reading all of /proc, which takes long on a busy machine.
namespace gpuseat::os {

/// A process that starts with this variable is no part of its parent's tree, nor is anything that it starts.
inline constexpr const char* kDetachVariable = "GPUSEAT_DETACH";
/// The ids of the launches, reservations and time limits that a process runs inside, with commas between.
inline constexpr const char* kWithinVariable = "GPUSEAT_SEAT_WITHIN";

/// Who is whose child now. One object serves one walk through a tree.
class Parentage {
 public:
  std::vector<ProcessStatus> children_of(pid_t parent);

 private:
  /// Only on a kernel that does not list children.
  std::optional<std::multimap<pid_t, ProcessStatus>> by_parent_;
};

/// The running children of a process, their children, and so on.
std::vector<ProcessId> descendants(pid_t pid);

/// How far the kernel had come in giving out pids.
struct PidCounter {
  pid_t last = 0;
  std::uint64_t forks = 0;

  static PidCounter now();
  /// Includes every process that was made between `earlier` and this reading, and perhaps others.
  [[nodiscard]] std::vector<pid_t> pids_since(const PidCounter& earlier) const;
};

}  // namespace gpuseat::os
