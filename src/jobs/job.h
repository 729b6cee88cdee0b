#pragma once

#include "monitor/recorder.h"
#include "os/range_lock.h"
#include "record/log.h"
#include "reserve/terms.h"

/// A submitted job, and the record log that is all there is to know of it. docs/developing.md has the format.
namespace gpuseat::jobs {

enum class JobState { kWaiting, kRunning, kDone, kFailed, kTimedOut, kCancelled, kSkipped, kInterrupted };
std::string_view job_state_name(JobState state);
/// One that is not known is taken for kInterrupted.
JobState job_state_named(std::string_view name);

/// What a job runs and how, as flags, variables, profile and files had it when it was submitted.
struct ResolvedTask {
  Strings command;
  config::Settings seating;
  IdSet cpus;  ///< that it may run on
  reserve::Terms terms;
  std::string ledger_directory;
  ledger::Entry request;  ///< of which only the cards are kept
  std::optional<monitor::RecordRequest> recording;
  std::string on_end;
};

/// One time in the queue.
struct JobAttempt {
  std::string queue;  ///< the name of its QueueLog
  std::uint64_t arrival = 0;
  std::uint64_t since = 0;
  int priority = 0;
  std::optional<double> time_limit;
  Strings awaits;           ///< those of `after` that are not yet known to have succeeded
  int times_displaced = 0;  ///< as background work, since it was last queued by its user

  JobState state = JobState::kWaiting;
  os::ProcessId process;
  std::optional<double> started;
  std::optional<double> ended;
  std::optional<int> status;
  std::string gpus;
  bool has_run_on_end = false;
};

struct SubmittedJob : JobAttempt {
  std::string id;
  std::string name;
  double submitted = 0;  ///< in seconds since 1970
  std::string directory;
  unsigned umask = 0;
  std::string command;  ///< for people
  Strings after;
  Strings variables;
  std::optional<ResolvedTask> task;
  Strings arguments;  ///< of `gpuseat submit`, which a job of version 1 has in place of a task
  bool has_process = false;

  [[nodiscard]] bool is_over() const { return state > JobState::kRunning; }
  [[nodiscard]] Environment environment() const;
  /// How the ledger shows it while it has no process.
  [[nodiscard]] ledger::Entry request() const;
};

/// All that write throw if they cannot. Room for the end is set aside from the beginning.
class JobFile {
 public:
  /// With the job's first attempt. A failure leaves no file.
  static void create(const std::string& path, const SubmittedJob& job);
  /// Nothing if there is none. `flags` are O_RDONLY or O_RDWR.
  static std::optional<JobFile> open(const std::string& path, const std::string& id, int flags);

  /// As it stands now. One that has not ended and has no process is interrupted, unless it waits in a queue
  /// of which `is_served` is true.
  SubmittedJob read(const std::function<bool(const std::string& queue)>& is_served);

  /// Held by whoever starts a job's process, or changes a job because it has none.
  [[nodiscard]] os::ByteLock lock() const;
  /// The job has a process for as long as some process has this descriptor. False if it has one already.
  [[nodiscard]] os::Descriptor claim() const;
  [[nodiscard]] bool has_process() const;

  /// Makes one of version 1 a file of today's version, with this task.
  void convert(const ResolvedTask& task);
  void note_queued(const JobAttempt& attempt);
  void note_changed(int priority, std::optional<double> time_limit);
  void note_succeeded(const std::string& predecessor);
  void note_started(const std::string& gpus);
  void note_ended(JobState state, std::optional<int> status);
  void note_on_end();
  void sync() const;

 private:
  JobFile() = default;
  bool catch_up();
  [[nodiscard]] std::vector<record::Record> converted() const;
  void add_before_end(const record::Record& record);

  std::string path_;
  std::optional<record::Log> log_;  ///< absent for version 1
  SubmittedJob job_;
};

}  // namespace gpuseat::jobs
