#pragma once

#include "jobs/job.h"

namespace gpuseat::jobs {

/// The hidden command through which gpuseat starts itself for jobs, and the words that follow it.
inline constexpr const char* kHelperCommand = "--jobs";
inline constexpr const char* kDispatchWord = "dispatch";
inline constexpr const char* kStandByWord = "stand-by";
inline constexpr const char* kRunWord = "run";
inline constexpr const char* kOnEndWord = "on-end";

/// A job inherits much from the dispatcher that starts it: namespaces, cgroup, groups, limits and niceness.
/// So one dispatcher serves only those who are alike in all of this. The text begins with boot_prefix().
std::string own_context(const Environment& env);
std::string boot_prefix();

/// Names the jobs of one dispatcher, each time that something has happened to one. It is how that dispatcher
/// hears of them, and what the next one starts from. Jobs that wait in one that has gone are interrupted.
class QueueLog {
 public:
  static QueueLog create(const std::string& path);
  /// Nothing if there is none. `flags` are O_RDONLY or O_RDWR.
  static std::optional<QueueLog> open(const std::string& path, int flags);

  [[nodiscard]] std::string name() const { return path_.substr(path_.rfind('/') + 1); }
  [[nodiscard]] bool is_removed() const;
  void remove() const;

  /// `ending` outlasts the job's own files, for the jobs that follow it.
  void tell(const std::string& id, std::optional<JobState> ending = std::nullopt);
  /// Visits what has been told since the last call.
  void read(const std::function<void(const std::string& id, std::optional<JobState> ending)>& visit);
  [[nodiscard]] bool has_news() const { return size() != read_size_; }
  /// Says that the dispatcher has acted on all that it has read.
  void acknowledge() const;

  [[nodiscard]] bool has_dispatcher() const;
  /// False if it has one already.
  bool start_dispatcher(const std::string& store_directory, Environment env) const;  // NOLINT(*-nodiscard)
  /// Until the dispatcher has acted on all that has been told, or has gone.
  void await_dispatcher() const;

 private:
  QueueLog(std::string path, record::Log log) : path_(std::move(path)), log_(std::move(log)) {}
  [[nodiscard]] off_t size() const;

  std::string path_;
  record::Log log_;
  off_t read_size_ = 0;
};

}  // namespace gpuseat::jobs
