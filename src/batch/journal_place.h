#pragma once

#include "sources/task_list.h"

/// Which journal a batch goes on with, and which files are gpuseat's own.
namespace gpuseat::batch {

using sources::TaskList;

/// A task is done only where it ran: in one current directory, with one --workdir. A journal's directory
/// serves the first such origin, and has a directory inside for each other.
struct JournalPlace {
  std::string directory;
  std::string origin;
  bool is_new_origin = false;  ///< the journal has results, but only of other origins
};

JournalPlace place_in(const std::string& directory, const std::string& workdir);
/// Needs the journal to itself. False if another origin came first.
bool settle_origin(const std::string& directory, const std::string& origin);

/// A stream has no name, so it goes on with the journal here that knows most of its tasks.
std::string directory_for_stream(const TaskList& tasks);
std::string directory_for_command(const TaskList& tasks);

/// Makes a task's directory, and notes which directories are new.
void make_task_directory(const std::string& journal, const std::string& directory);
/// Without journals, what is in `others`, and the directories that were made for this journal's tasks.
Strings without_own_files(Strings files, const std::string& journal, const Strings& others);

/// The same for all spellings of one directory.
std::uint64_t directory_hash(const std::string& directory);

/// Of a journal and those of its other origins, the one that a batch is running with, or else itself.
std::string running_or_first(const std::string& directory);

}  // namespace gpuseat::batch
