#pragma once

#include <array>
#include <map>
#include <set>
#include <unordered_set>

#include "base/statistics.h"
#include "batch/input_mark.h"
#include "os/range_lock.h"
#include "sources/task_list.h"

/// A batch's memory: a directory with the file `journal`, the file `locks` and the tasks' logs.
/// The journal is a line of heading and then a line for each event; docs/formats.md has the format.
namespace gpuseat::batch {

using sources::TaskList;

enum class Outcome : std::uint8_t {
  kPending,
  kRunning,
  kStopped,
  kRetry,
  kDone,
  kFailed,
  kTimedOut,
  kFaulted
};
std::string_view outcome_name(Outcome outcome);
inline bool is_failure(Outcome outcome) { return outcome > Outcome::kDone; }
inline bool is_final(Outcome outcome) { return outcome >= Outcome::kDone; }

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

/// How an attempt ended.
struct Result {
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
    kAlone,
    kWithPeers,  ///< together with the copies on other nodes
  };

  struct Opening {
    Access access = Access::kRead;
    bool fresh = false;
    bool retry_failed = false;
    std::string launch =
        {};  ///< the same for all copies of one launch, where the launcher gives a way to tell
    std::string origin = {};  ///< as JournalPlace has it
    /// A hash of what --env sets, or 0 without it. Absent to take results whatever they were run with.
    std::optional<std::uint64_t> variables = {};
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
    explicit Turn(Journal& journal) : lock_(journal.file_, 0) { journal.catch_up(); }

   private:
    os::ByteLock lock_;
  };

  /// These need a Turn, and throw if the record cannot be written.
  void record_start(int task, const Place& place);
  void record_end(int task, const Result& result);
  void record_sharing(const std::string& host, const std::string& text);

  /// The right to run a task, which lasts while any process has the descriptor. False if another has it.
  [[nodiscard]] os::Descriptor claim(int task) const;
  void release(int task, const os::Descriptor& claim) const;
  [[nodiscard]] bool is_claimed(int task) const;

  [[nodiscard]] const TaskList& tasks() const { return tasks_; }
  [[nodiscard]] const TaskState& state(int task) const { return states_[task]; }
  [[nodiscard]] const Place& place(const TaskState& state) const { return places_[state.place]; }
  [[nodiscard]] int count(Outcome outcome) const { return counts_.at(static_cast<std::size_t>(outcome)); }
  [[nodiscard]] int failures() const {
    return count(Outcome::kFailed) + count(Outcome::kTimedOut) + count(Outcome::kFaulted);
  }
  /// Of the tasks that succeeded.
  [[nodiscard]] const Sample& durations() const { return durations_; }
  /// What the autopilot chose last, and why, by host.
  [[nodiscard]] const std::map<std::string, std::string>& sharing() const { return sharing_; }
  /// Tasks that had ended when it was opened, but count as pending.
  struct Outdated {
    int by_variables = 0;
    int by_input = 0;
    int by_earlier_tasks = 0;
  };
  [[nodiscard]] const Outdated& outdated() const { return outdated_; }
  [[nodiscard]] int damaged_lines() const { return damaged_lines_; }
  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] std::string log_path(int task) const;
  [[nodiscard]] std::string shown(int task) const { return tasks_.shown(task, states_[task].id); }
  /// For messages.
  [[nodiscard]] std::string name_of(int task) const;
  /// Empty without --workdir.
  [[nodiscard]] std::string directory_of(int task) const {
    return tasks_.campaign().directory(task, states_[task].id);
  }
  [[nodiscard]] bool is_directory_of_removed_task(std::uint64_t hash) const {
    return removed_directories_.contains(hash);
  }

 private:
  void open_to_write(const Opening& opening);
  void open_file(int flags);
  void catch_up();
  void append(const std::string& line);
  bool apply(std::string_view line);
  bool apply_start(int task, std::string_view line);
  bool apply_end(int task, std::string_view line);
  void forget_outdated();
  void number_new_tasks();
  [[nodiscard]] bool is_used(int id) const { return id < length(used_ids_) && used_ids_[id]; }
  void set_outcome(TaskState& state, Outcome outcome);

  std::string directory_;
  const TaskList& tasks_;
  std::optional<std::uint64_t> variables_;
  std::vector<std::optional<InputMark>> inputs_;  ///< by task, as they were when it ended
  Outdated outdated_;
  std::uint32_t records_ = 0;
  os::Descriptor locks_;
  os::Descriptor file_;
  off_t read_up_to_ = 0;
  bool has_cut_record_ = false;
  os::Deadline next_sync_{os::Milliseconds(5000)};
  std::string last_launch_;
  bool in_version_1_ = false;  ///< the lines that are being read
  int damaged_lines_ = 0;
  std::vector<bool> used_ids_;                ///< by any task that has started, listed or not
  std::set<int> doubled_ids_;                 ///< that release 0.1.0 gave to several
  std::map<int, std::uint64_t> former_keys_;  ///< by task, where that release's differs
  int highest_id_ = 0;
  std::unordered_set<std::uint64_t> removed_directories_;
  std::vector<TaskState> states_;
  std::array<int, 8> counts_{};
  Sample durations_;
  std::map<std::string, std::string> sharing_;
  std::vector<Place> places_;
  std::map<std::string, int, std::less<>> place_numbers_;
};

}  // namespace gpuseat::batch
