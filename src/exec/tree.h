#pragma once

#include <string>
#include <vector>

#include "os/process_list.h"

namespace gpuseat::exec {

using os::kDetachVariable;
using os::kWithinVariable;
inline constexpr const char* kReaperName = "gpuseat-reaper";

struct Member {
  os::ProcessId id;
  std::string name;
  pid_t parent = 0;
  bool supervised = false;  ///< by another gpuseat inside this tree, which stops it when asked to stop itself
};
using Members = std::vector<Member>;

/// A program with all that it started, in whatever group or session, and though its parent has ended.
class Tree {
 public:
  /// All below this process, which must be a subreaper.
  Tree() = default;
  /// For a program that is no child of ours. Its orphans are known by `mark` in their kWithinVariable. Make
  /// it before the program starts anything.
  Tree(const os::ProcessId& root, std::string mark);

  /// Those that run now.
  Members members();

 private:
  [[nodiscard]] std::vector<os::ProcessStatus> marked_since(const os::PidCounter& earlier,
                                                            const os::PidCounter& now) const;
  [[nodiscard]] Members with_descendants(const std::vector<os::ProcessStatus>& roots) const;

  std::optional<os::ProcessId> root_;
  std::string mark_;
  os::PidCounter searched_;
  std::vector<os::ProcessId> known_;
};

}  // namespace gpuseat::exec
