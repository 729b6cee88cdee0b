#pragma once

#include "batch/definition.h"
#include "batch/journal_place.h"
#include "batch/options.h"
#include "cli/command.h"

namespace gpuseat::cli {

/// The tasks that a call of `gpuseat batch` names, and their journal.
struct GivenTasks {
  batch::Definition definition;
  sources::TaskList tasks;
  std::string directory = {};  ///< as the user knows it
  batch::JournalPlace place = {};
  bool joins_earlier_stream = false;
};

/// Whether it names only a journal.
bool names_no_tasks(const Invocation& call);
GivenTasks read_tasks(const Invocation& call, const batch::BatchOptions& options);
/// Those of the batch that last ran with this journal. It enters the directory that the batch was started in.
GivenTasks tasks_of_journal(const std::string& journal, const Environment& env);

/// The words that name the tasks, for the ledger and a report's advice.
Strings task_words(const Invocation& call);

}  // namespace gpuseat::cli
