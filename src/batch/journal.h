#pragma once

#include <array>
#include <map>

#include "base/statistics.h"
#include "batch/task_list.h"
#include "os/range_lock.h"

/// A batch's memory: a directory with the file `journal`, the file `locks` and the tasks' logs.
/// The journal is a line of heading and then a line for each event; docs/batch.md has the format.
namespace gpuseat::batch {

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
  int id = 0;  ///< its number when it ran, which names its log
  int place = -1;
  std::uint32_t started = 0;
  float seconds = 0;
};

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
  void record_end(int task, Outcome outcome, int status, double seconds);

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
  [[nodiscard]] int damaged_lines() const { return damaged_lines_; }
  [[nodiscard]] const std::string& directory() const { return directory_; }
  [[nodiscard]] std::string log_path(int task, int id) const;

 private:
  void open_to_write(const Opening& opening);
  void open_file(int flags);
  void catch_up();
  void append(const std::string& line);
  bool apply(std::string_view line);
  void set_outcome(TaskState& state, Outcome outcome);

  std::string directory_;
  const TaskList& tasks_;
  os::Descriptor locks_;
  os::Descriptor file_;
  off_t read_up_to_ = 0;
  bool has_cut_record_ = false;
  os::Deadline next_sync_{os::Milliseconds(5000)};
  std::string last_launch_;
  int damaged_lines_ = 0;
  std::vector<TaskState> states_;
  std::array<int, 8> counts_{};
  Sample durations_;
  std::vector<Place> places_;
  std::map<std::string, int, std::less<>> place_numbers_;
};

}  // namespace gpuseat::batch
