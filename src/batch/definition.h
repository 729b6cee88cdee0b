#pragma once

#include "sources/task_list.h"

namespace gpuseat::batch {

/// Which tasks a batch has. It is kept beside the journal, so that --status and `gpuseat add` need only that.
struct Definition {
  std::string file = {};                 ///< a task file or a script
  std::optional<std::string> text = {};  ///< of a stream, in its place
  bool is_script = false;
  Strings command = {};  ///< a campaign's, or a script's arguments
  Strings patterns = {};
  Strings inputs = {};  ///< that the shell has matched
  Strings tables = {};
  Strings grids = {};
  Strings own_directories = {};  ///< besides the journal, which no pattern is to match
  std::string workdir = {};
  std::uint64_t variables = 0;  ///< as BatchOptions has them

  [[nodiscard]] bool is_campaign() const { return file.empty(); }
};

/// Without the files of --each if `journal` is empty. Paths count from the current directory.
sources::TaskList read_tasks(const Definition& definition, const sources::TaskStyle& style,
                             const std::string& journal);

void save_definition(const std::string& journal, const Definition& definition);
/// Also enters the directory that the batch was started in, so `journal` must be absolute.
Definition enter_definition(const std::string& journal);

}  // namespace gpuseat::batch
