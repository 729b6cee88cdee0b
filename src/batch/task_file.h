#pragma once

#include "base/warning.h"
#include "batch/needs.h"

namespace gpuseat::batch {

inline constexpr int kMostTasks = 10000000;

/// No task from here on starts until all before it have ended.
struct Barrier {
  int before = 0;              ///< the first task after it
  bool needs_success = false;  ///< and none if one of those failed
};

/// A file of commands: a list of lines, a shell script of runs, or a task file of disBatch.
struct TaskFile {
  struct Task {
    std::uint32_t start;  ///< in `commands`
    std::uint32_t size;
    std::uint32_t context;
  };

  /// What neighbouring tasks share.
  struct Context {
    std::size_t setup_size = 0;  ///< so much of `setup` stood above them
    std::uint64_t setup_hash = 0;
    Needs needs = {};
  };

  std::string commands;
  std::string setup;  ///< lines such as `cd` and `export`, which each later task's shell runs first
  std::vector<Task> tasks;
  std::vector<Context> contexts;
  std::vector<Barrier> barriers;
  /// Release 0.1.0 took each line as it stood. The tasks that it knew by other text, with that text's hash.
  std::vector<std::pair<int, std::uint64_t>> former_hashes;
  std::string shell;  ///< that its first line names
  Warnings warnings;
  Strings notes;
};

/// `source` names the file in messages. Throws for what cannot be run as tasks.
TaskFile parse_task_file(std::string_view text, const std::string& source);

}  // namespace gpuseat::batch
