#pragma once

#include <functional>

#include "base/environment.h"
#include "os/process.h"

/// What `gpuseat submit` keeps of a user's jobs on this host, readable by that user alone: for each a record,
/// to which events are added, and a log. docs/formats.md has the format.
namespace gpuseat::reserve {

inline constexpr int kJobVersion = 1;

enum class JobState { kWaiting, kRunning, kDone, kFailed, kTimedOut, kCancelled, kSkipped, kInterrupted };
std::string_view job_state_name(JobState state);

struct Job {
  std::string id;
  double submitted = 0;  ///< in seconds since 1970
  std::string directory;
  unsigned umask = 0;
  Strings arguments;  ///< of `gpuseat submit`
  std::string command;
  Strings after;
  Environment env;

  // Of its last attempt.
  JobState state = JobState::kInterrupted;
  os::ProcessId process;
  std::optional<double> started;
  std::optional<double> ended;
  std::optional<int> status;
  std::string gpus;

  [[nodiscard]] bool is_over() const { return state > JobState::kRunning; }
};

/// A job that has no end is interrupted, unless `runs` says otherwise of its boot and process. Throws if the
/// text is no job of a version that this release reads.
Job parse_job(std::string_view text,
              const std::function<bool(const std::string& boot, const os::ProcessId&)>& runs);

class JobStore {
 public:
  explicit JobStore(const Environment& env);

  /// These throw if the record cannot be written.
  void create(const Job& job) const;
  void note_queued(const std::string& id) const;
  void note_started(const std::string& id, const std::string& gpus) const;
  void note_ended(const std::string& id, JobState state, std::optional<int> status) const;
  /// So that it outlasts a power cut.
  void sync(const std::string& id) const;
  void remove(const std::string& id) const;

  /// Throws if there is none.
  [[nodiscard]] Job find(const std::string& id) const;
  /// The oldest first, without their variables. `on_damage` hears of those that cannot be read.
  [[nodiscard]] std::vector<Job> all(const std::function<void(const Error&)>& on_damage) const;
  [[nodiscard]] std::string log_path(const std::string& id) const { return directory_ + "/" + id + ".log"; }
  [[nodiscard]] os::Descriptor open_log(const std::string& id) const;

 private:
  [[nodiscard]] std::string record_path(const std::string& id) const {
    return directory_ + "/" + id + ".job";
  }
  void add(const std::string& id, const std::string& fields, int flags = 0) const;
  [[nodiscard]] Error cannot_write() const;

  std::string directory_;
};

}  // namespace gpuseat::reserve
