#pragma once

#include <unordered_map>

#include "batch/journal.h"

/// The record log `feed` beside a journal, through which `gpuseat add` hands tasks to a batch. Only its owner
/// can read it, since it has their variables.
namespace gpuseat::batch {

/// These tell a batch's script, and so each `gpuseat add` in it, the journal and which run of the script it
/// is.
inline constexpr const char* kJournalVariable = "GPUSEAT_BATCH_JOURNAL";
inline constexpr const char* kScriptRunVariable = "GPUSEAT_BATCH_RUN";

/// Who adds. Equal tasks of one feeder are several, and one that an earlier feeder added is not added again.
struct Feeder {
  std::string name;
  bool is_script = false;
};

/// Sets the tasks of earlier runs of the script aside, and keeps the variables that this one begins with.
void begin_script(const std::string& directory, const std::string& run, const Environment& env);
Environment script_environment(const std::string& directory);

/// False if no batch is running to take it up. `token` is for finding the task again.
bool feed_task(const std::string& directory, const sources::AddedTask& task, const Feeder& feeder,
               const std::string& token);
/// What the script adds from now on rests on what it has added so far.
void feed_barrier(const std::string& directory, const Feeder& feeder);

class FeedReader {
 public:
  explicit FeedReader(std::string directory) : directory_(std::move(directory)) {}

  /// Adds what has come since the last call.
  void read_into(TaskList& tasks);
  /// The task that was added with this token, or -1.
  [[nodiscard]] int task_of(const std::string& token) const {
    return tokens_.contains(token) ? tokens_.at(token) : -1;
  }
  /// Those that another feeder has added again since the last call.
  Ints take_repeated() { return std::exchange(repeated_, {}); }

 private:
  std::string directory_;
  std::optional<record::Log> log_;
  std::string script_run_;
  std::unordered_map<std::uint64_t, int> turns_;  ///< by feeder and task
  std::map<std::string, int> tokens_;
  Ints repeated_;
};

}  // namespace gpuseat::batch
