#pragma once

#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/statistics.h"
#include "batch/input_mark.h"
#include "batch/journal_locks.h"
#include "engine/outcome.h"
#include "record/log.h"
#include "sources/task_list.h"

/// A batch's memory: a directory with the record log `journal`, the file `locks` and the tasks' logs.
/// docs/developing.md has the format.
namespace gpuseat::batch {

using engine::Outcome;
using sources::TaskList;

/// A task's last attempt.
struct TaskState {
  Outcome outcome = Outcome::kPending;
  std::uint8_t status = 0;
  std::uint16_t attempts = 0;
  std::uint16_t retries = 0;
  bool out_of_memory = false;
  bool had_other_variables = false;
  int id = 0;  ///< what users know it by: its own for good once it has started
  int place = -1;
  std::uint32_t started = 0;
  float seconds = 0;
  int peak_mib = 0;                ///< 0 if unknown
  std::uint32_t start_record = 0;  ///< counted through the journal
  std::uint32_t end_record = 0;
  std::int64_t log_start = 0;
};

struct TaskEnd {
  Outcome outcome = Outcome::kDone;
  int status = 0;
  double seconds = 0;
  int peak_mib = 0;
  bool out_of_memory = false;
  std::int64_t log_start = 0;
};

/// In words; empty if it has not failed.
std::string why_it_failed(const TaskState& state);

struct Place {
  std::string host;
  std::string gpus;
};

class Journal {
 public:
  enum class Access {
    kRead,
    kSteer,  ///< to cancel or promote tasks of a batch that another process may be running
    kAlone,
    kWithPeers,  ///< together with the copies on other nodes
  };

  struct Opening {
    Access access = Access::kRead;
    bool fresh = false;
    bool retry_failed = false;
    /// The same for all copies of one launch, where the launcher gives a way to tell.
    std::string launch = {};
    std::string origin = {};  ///< as JournalPlace has it
    /// A hash of what --env sets, or 0 without it. Absent to take results whatever they were run with.
    std::optional<std::uint64_t> variables = {};
    /// Called if this copy begins a run, before any other can come in.
    std::function<void(const Journal&)> on_begin = {};
  };

  /// Throws if another batch has it, or if it is not a journal that this release reads; it is then left
  /// untouched.
  Journal(std::string directory, const TaskList& tasks, const Opening& opening);
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal();

  /// While it lives, the states are up to date and no peer writes.
  class Turn {
   public:
    explicit Turn(Journal& journal) : lock_(journal.locks_.turn(journal.log().file())) { journal.catch_up(); }

   private:
    os::ByteLock lock_;
  };

  /// Reads what has been written since. Across nodes only a Turn is sure to see all.
  void catch_up();
  /// After the list has grown.
  void take_up_new_tasks();

  /// These need a Turn, and throw if the record cannot be written.
  void record_start(int task, const Place& place);
  void record_end(int task, const TaskEnd& end);
  void record_sharing(const std::string& host, const std::string& text);
  void record_cancel(int task);
  void record_promotion(int task);

  [[nodiscard]] const JournalLocks& locks() const { return locks_; }
  [[nodiscard]] const TaskList& tasks() const { return tasks_; }
  [[nodiscard]] const TaskState& state(int task) const { return states_[task]; }
  [[nodiscard]] const Place& place(const TaskState& state) const { return places_[state.place]; }
  [[nodiscard]] int count(Outcome outcome) const { return counts_.at(static_cast<std::size_t>(outcome)); }
  [[nodiscard]] const std::set<int>& running() const { return running_; }
  [[nodiscard]] int failures() const {
    return count(Outcome::kFailed) + count(Outcome::kTimedOut) + count(Outcome::kFaulted) +
           count(Outcome::kCancelled);
  }
  [[nodiscard]] int unfinished() const { return length(states_) - count(Outcome::kDone) - failures(); }
  /// Whether a user has cancelled it while it ran.
  [[nodiscard]] bool is_to_be_cancelled(int task) const { return cancelled_.contains(tasks_.key(task)); }
  /// The tasks that users have moved to the front since the last call.
  Ints take_promotions();
  /// Of the tasks that succeeded.
  [[nodiscard]] const Sample& durations() const { return durations_; }
  /// What the autopilot chose last, and why, by host.
  [[nodiscard]] const std::map<std::string, std::string>& sharing() const { return sharing_; }

  /// In seconds since 1970, but for `earlier_seconds`.
  struct Timing {
    double earlier_seconds = 0;  ///< that the runs before the last took
    double run_began = 0;
    double last_event = 0;
    int ended = 0;            ///< tasks, in the last run
    double task_seconds = 0;  ///< that those took together
  };
  [[nodiscard]] const Timing& timing() const { return timing_; }
  /// Tasks that had ended, but count as pending.
  struct Outdated {
    int by_variables = 0;
    int by_input = 0;
    int by_earlier_tasks = 0;
  };
  [[nodiscard]] const Outdated& outdated() const { return outdated_; }
  [[nodiscard]] int damaged_lines() const { return damaged_before_ + (log_ ? log_->damaged() : 0); }

  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] std::string log_path(int task) const;
  [[nodiscard]] std::string shown(int task) const { return tasks_.shown(task, states_[task].id); }
  /// For messages.
  [[nodiscard]] std::string name_of(int task) const;
  /// Empty for the current one.
  [[nodiscard]] std::string directory_of(int task) const { return tasks_.directory(task, states_[task].id); }
  [[nodiscard]] bool is_directory_of_removed_task(std::uint64_t hash) const {
    return removed_directories_.contains(hash);
  }

 private:
  /// Shared file systems are slow with many more.
  static constexpr int kLogsInDirectory = 10000;

  /// Of the tasks before the last barrier.
  struct Behind {
    std::size_t barriers = 0;
    int tasks = 0;
    std::uint32_t last_end = 0;
    bool is_unfinished = false;
    bool has_failed = false;
  };

  [[nodiscard]] std::string path() const { return directory_ + "/journal"; }
  [[nodiscard]] record::Log& log() { return log_.value(); }
  void open_to_read();
  void open_to_write(const Opening& opening);
  void convert();
  void append(const record::Record& record);
  bool apply(const record::Record& record);
  bool apply_to_task(const std::string& event, std::uint64_t key, const record::Record& record);
  bool apply_start(TaskState& state, std::uint64_t key, const record::Record& record);
  bool apply_end(TaskState& state, int task, const record::Record& record);
  void retry_failed();
  void forget_if_outdated(int task);
  [[nodiscard]] bool is_used(int id) const { return id < length(used_ids_) && used_ids_[id]; }
  void set_outcome(TaskState& state, Outcome outcome);

  std::string directory_;
  const TaskList& tasks_;
  Access access_;
  std::optional<std::uint64_t> variables_;
  JournalLocks locks_;
  std::optional<record::Log> log_;
  os::Deadline next_sync_{os::Milliseconds(5000)};
  int damaged_before_ = 0;  ///< it was converted
  std::uint32_t records_ = 0;
  Timing timing_;

  std::vector<TaskState> states_;
  std::unordered_map<std::uint64_t, TaskState> unlisted_;  ///< by key, since the list may yet get them
  std::vector<std::optional<InputMark>> inputs_;           ///< by task, as they were when it ended
  std::array<int, engine::kOutcomeNames.size()> counts_{};
  std::set<int> running_;
  int taken_up_ = 0;
  Behind behind_;
  Outdated outdated_;
  std::unordered_set<std::uint64_t> cancelled_;
  std::vector<std::uint64_t> promoted_;

  std::vector<bool> used_ids_;  ///< by any task that has started, listed or not
  std::set<int> shared_ids_;    ///< by several
  int last_free_id_ = 0;
  int highest_id_ = 0;
  int last_plain_log_ = kLogsInDirectory - 1;       ///< the highest id whose log is in `logs` itself
  std::map<std::uint64_t, std::string> log_names_;  ///< where they do not follow from the key
  std::unordered_set<std::uint64_t> removed_directories_;
  Sample durations_;
  std::map<std::string, std::string> sharing_;
  std::vector<Place> places_;
  std::map<std::pair<std::string, std::string>, int> place_numbers_;
};

}  // namespace gpuseat::batch
