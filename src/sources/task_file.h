#pragma once

#include "base/warning.h"
#include "sources/needs.h"
#include "sources/setup.h"

namespace gpuseat::sources {

inline constexpr int kMostTasks = 10000000;

/// No task from here on starts until all before it have ended.
struct Barrier {
  int before = 0;             ///< the first task after it
  bool needs_success = true;  ///< and none if one of those failed
};

/// A file of commands: a list of lines, or a task file of disBatch.
struct TaskFile {
  struct Task {
    std::uint32_t start;  ///< in `commands`
    std::uint32_t size;
    std::uint32_t context;
  };

  /// What neighbouring tasks share.
  struct Context {
    SetUp::Mark setup = -1;
    std::uint64_t setup_hash = 0;  ///< of all set-up lines above them
    Needs needs = {};
  };

  std::string commands;
  SetUp setup;
  std::vector<Task> tasks;
  std::vector<Context> contexts;
  std::vector<Barrier> barriers;
  /// Release 0.1.0 took each line as it stood. The tasks that it knew by other text, with that text's hash.
  std::vector<std::pair<int, std::uint64_t>> former_hashes;
  std::string shell;  ///< that its first line names
  Warnings warnings;
  /// Why its tasks must not run. It is read all the same, since a journal may have results of them.
  std::optional<Error> refusal;
  /// Tasks that are only `exit` with a status, which do no harm once they have failed.
  std::vector<std::pair<int, Error>> exits;

  [[nodiscard]] std::string_view text_of(const Task& task) const {
    return std::string_view(commands).substr(task.start, task.size);
  }
};

/// `source` names the file in messages. `env` and `usual` are what each task will have. Throws for what
/// cannot be read as tasks.
TaskFile parse_task_file(std::string_view text, const std::string& source, const Environment& env,
                         const Needs& usual);

}  // namespace gpuseat::sources
