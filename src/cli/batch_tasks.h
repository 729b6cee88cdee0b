#pragma once

#include "batch/journal_place.h"
#include "batch/options.h"
#include "cli/command.h"

namespace gpuseat::cli {

/// The tasks that a call of `gpuseat batch` names, and their journal.
struct GivenTasks {
  sources::TaskList tasks;
  std::string directory = {};  ///< as the user knows it
  batch::JournalPlace place = {};
  bool is_stream = false;
  bool joins_earlier_stream = false;
};

GivenTasks read_tasks(const Invocation& call, const batch::BatchOptions& options);

/// The words that name the tasks, for the ledger and a report's advice.
Strings task_words(const Invocation& call);

}  // namespace gpuseat::cli
