#pragma once

#include "jobs/queue_log.h"

namespace gpuseat::jobs {

/// One user's jobs on this host, readable by that user alone: for each a JobFile and its output, and a
/// QueueLog for each dispatcher.
class JobStore {
 public:
  /// Nothing for a user without a home.
  static std::optional<JobStore> usual(const Environment& env);
  JobStore(std::string directory, Environment env) : directory_(std::move(directory)), env_(std::move(env)) {}

  /// Gives the job an id, and returns that once the job has its place in the queue.
  [[nodiscard]] std::string submit(SubmittedJob job) const;
  /// Queues an ended job again. `resolve` gives the task of one that has none.
  void requeue(const std::string& id, const std::function<ResolvedTask(const SubmittedJob&)>& resolve) const;
  /// These two do nothing and return false unless the job waits without a process.
  bool change_waiting(const std::string& id,  // NOLINT(*-nodiscard)
                      const std::function<void(const SubmittedJob&, JobFile&)>& change) const;
  bool end_waiting(const std::string& id, JobState state,  // NOLINT(*-nodiscard)
                   const std::optional<Error>& why = std::nullopt) const;
  /// Notes the end, and tells all dispatchers, since any may have a job that follows this one.
  void end(const std::string& id, JobFile& file, JobState state, std::optional<int> status) const;

  /// Starts the dispatchers anew that were killed, as far as this process is fit to.
  void revive() const;
  /// Until the ledger shows all changes so far.
  void await_dispatchers() const;
  /// Until the jobs' states follow from all that has happened, kills included.
  void settle() const;
  /// Returns once the job has ended and its process has gone. Calls `on_look` every `seconds` at least.
  SubmittedJob await_end(const std::string& id, double seconds,  // NOLINT(*-nodiscard)
                         const std::function<void()>& on_look) const;

  [[nodiscard]] std::optional<JobFile> open(const std::string& id, int flags) const;
  [[nodiscard]] SubmittedJob read(JobFile& file) const;
  /// Nothing if there is none. Throws if it is damaged.
  [[nodiscard]] std::optional<SubmittedJob> find(const std::string& id) const;
  [[nodiscard]] Strings ids() const;
  /// The oldest first, without their variables. `on_damage` hears of those that cannot be read.
  [[nodiscard]] std::vector<SubmittedJob> all(const std::function<void(const Error&)>& on_damage) const;
  /// Likewise those that wait or run, however many have ended.
  [[nodiscard]] std::vector<SubmittedJob> unfinished() const;

  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] std::string log_path(const std::string& id) const { return directory_ + "/" + id + ".log"; }
  [[nodiscard]] os::Descriptor open_log(const std::string& id) const;
  /// Adds a message to a job's output, if it fits.
  void remark(const std::string& id, std::string_view kind, const Error& error) const;
  [[nodiscard]] std::string queue_path(const std::string& name) const {
    return directory_ + "/queues/" + name;
  }
  /// Held while a job is added to a queue, and while a dispatcher reads or removes its queue.
  [[nodiscard]] os::Descriptor lock_queues() const;

 private:
  [[nodiscard]] std::string record_path(const std::string& id) const {
    return directory_ + "/" + id + ".job";
  }
  [[nodiscard]] const std::string& context() const;
  [[nodiscard]] std::vector<QueueLog> queues(int flags) const;
  [[nodiscard]] std::vector<SubmittedJob> find_all(const Strings& ids,
                                                   const std::function<void(const Error&)>& on_damage) const;
  void enqueue(const SubmittedJob& job, const std::function<void(const JobAttempt&)>& write) const;
  void tell_dispatchers(const std::string& id, std::optional<JobState> ending) const;
  [[nodiscard]] Error cannot_write() const;

  std::string directory_;
  Environment env_;
  mutable std::string context_;
};

Error no_such_job(const std::string& word);

}  // namespace gpuseat::jobs
