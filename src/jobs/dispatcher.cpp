#include "jobs/dispatcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "jobs/job_process.h"
#include "jobs/ledger_window.h"
#include "os/binding.h"
#include "os/file_watch.h"
#include "os/files.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "reserve/waiting.h"

namespace gpuseat::jobs {
namespace {

constexpr int kQueueLockDescriptor = 3;
/// Between looks at what sends no word: killed processes, and files that a cleaner has removed.
constexpr double kLookSeconds = 1;
/// A shutdown's signals reach all processes within this time.
constexpr double kShutdownSeconds = 1;
/// New jobs are synced to the disk once none has come for so long, so that a loop of `submit` waits for no
/// disk.
constexpr double kQuietBeforeSync = 0.1;
constexpr int kMostSynced = 64;
/// Of a job's process that ends without having started the job.
constexpr int kMostFalseStarts = 10;
constexpr int kMostOnEndAtOnce = 2;
constexpr int kMostGivingUp = 2;

class JobDispatcher {
 public:
  JobDispatcher(const JobStore& store, QueueLog queue, const Environment& env)
      : store_(store), queue_(std::move(queue)), env_(env), watch_(store.queue_path(queue_.name())) {}

  void run() {
    while (!queue_.is_removed()) {
      watch_.clear();
      take_signals();
      // It leaves its queue to the standby. If that was told to stop too, the jobs are not meant to go on.
      if (terminated_ && standby_terminated_) return queue_.remove();
      if (terminated_ && terminated_->passed()) return;
      if (standby_terminated_ && standby_terminated_->passed()) standby_terminated_.reset();
      try {
        step();
      } catch (const Error&) {
        // Out of processes, descriptors or space. All of it is tried again.
        ::poll(nullptr, 0, os::Deadline::after(kLookSeconds).left_ms());
      }
    }
  }

 private:
  void step() {
    const bool is_stopping = terminated_ || standby_terminated_;
    if (standby_ == 0 && !is_stopping) start_standby();
    catch_up();
    if (window_) window_->publish();
    if (is_idle() && retire()) return;
    queue_.acknowledge();
    if (!is_stopping) {
      start_jobs();
      start_on_end();
    }
    if (changed_.empty()) sleep();
  }

  void take_signals() {
    for (const os::Signal& signal : signals_.take()) {
      if (signal.number == SIGTERM && !terminated_) terminated_ = os::Deadline::after(kShutdownSeconds);
    }
    int status = 0;
    for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      on_end_processes_.erase(child);
      if (child != standby_) continue;
      standby_ = 0;
      if (os::shell_status(status) == 128 + SIGTERM)
        standby_terminated_ = os::Deadline::after(kShutdownSeconds);
    }
  }

  void start_standby() {
    os::Pipe pipe = os::make_pipe();
    standby_ = os::fork_child([&] {
      os::keep_only_descriptors({pipe.read_end.get(), -1, -1, kQueueLockDescriptor});
      os::reset_signals({SIGHUP});
      return os::execute_self({kHelperCommand, kStandByWord, store_.directory(), queue_.name()}, env_);
    });
    to_standby_ = std::move(pipe.write_end);
  }

  void catch_up() {
    if (queue_.has_news()) {
      const os::Descriptor lock = store_.lock_queues();
      queue_.read([&](const std::string& id, std::optional<JobState> ending) {
        changed_.insert(id);
        endings_.erase(id);
        if (ending) endings_[id] = *ending;
      });
    }
    for (const auto& [id, process] : running_) {
      if (!process.file.has_process()) changed_.insert(id);
    }
    if (next_look_.passed()) {
      for (const auto& [id, followers] : followers_) {
        if (!is_ours(id)) changed_.insert(id);
      }
      for (const auto& [id, user] : window_ ? window_->cancelled() : std::map<std::string, uid_t>())
        give_up(id, JobState::kCancelled, reserve::Cancelled(id, user));
      changed_.merge(std::exchange(postponed_, {}));
      next_look_ = os::Deadline::after(kLookSeconds);
    }
    while (!changed_.empty()) {
      const std::string id = changed_.extract(changed_.begin()).value();
      try {
        load(id);
      } catch (const Error&) {
        postponed_.insert(id);
      }
    }
  }

  [[nodiscard]] bool is_ours(const std::string& id) const {
    return running_.contains(id) || (window_ && window_->waiting().contains(id));
  }

  /// A damaged file is as good as none, and `queue history` names it.
  [[nodiscard]] std::optional<SubmittedJob> find(const std::string& id) const {
    try {
      return store_.find(id);
    } catch (const record::Unreadable&) {
      return std::nullopt;
    }
  }

  /// Sorts a job in by what its file says now.
  void load(const std::string& id) {
    auto job = find(id);
    const bool is_in_queue = job && job->queue == queue_.name();
    const bool had_process = running_.erase(id) > 0;
    if (is_in_queue && job->state == JobState::kWaiting && !job->has_process)
      return load_waiting(*job, had_process);
    if (window_) window_->remove(id);
    if (is_in_queue && job->has_process) {
      if (auto file = store_.open(id, O_RDONLY))
        running_.emplace(id, Running{std::move(*file), job->task.value().terms.count > 0});
    } else if (had_process && window_) {
      window_->sweep(id);
    }
    if (job && !job->is_over()) return;
    if (is_in_queue && !job->has_process && !job->task.value().on_end.empty() && !job->has_run_on_end)
      owed_on_end_.insert(id);
    false_starts_.erase(id);
    if (auto followers = followers_.extract(id)) changed_.merge(followers.mapped());
  }

  bool open_window(const SubmittedJob& job) {
    const auto complain = [this](const std::string& id, const Error& error) {
      if (complained_.insert(id).second) store_.remark(id, "warning", error);
    };
    try {
      window_.emplace(job.task.value().ledger_directory, job.task.value().terms.history_directory, complain);
    } catch (const Error& error) {
      give_up(job.id, JobState::kFailed, error);
    }
    return window_.has_value();
  }

  void load_waiting(SubmittedJob& job, bool had_process) {
    if (!window_ && !open_window(job)) return;
    auto& [times_displaced, false_starts] = false_starts_[job.id];
    if (std::exchange(times_displaced, job.times_displaced) != job.times_displaced) false_starts = 0;
    if (had_process && ++false_starts >= kMostFalseStarts) {
      return give_up(job.id, JobState::kInterrupted,
                     {"the job's process keeps ending before it has started the job",
                      sformat("see `gpuseat doctor`, and then `gpuseat queue requeue {}`", job.id)});
    }
    for (const std::string& id : std::exchange(job.awaits, {})) {
      const auto state = is_ours(id) && !changed_.contains(id) ? JobState::kWaiting : state_of(id);
      if (state == JobState::kDone) {
        note_succeeded(job.id, id);
      } else if (state == JobState::kWaiting || state == JobState::kRunning) {
        job.awaits.push_back(id);
        followers_[id].insert(job.id);
      } else {
        return give_up(job.id, state == JobState::kInterrupted ? JobState::kInterrupted : JobState::kSkipped,
                       cannot_follow(job.id, id, state));
      }
    }
    if (!is_ours(job.id) && length(unsynced_) < kMostSynced) unsynced_.push_back(job.id);
    quiet_ = os::Deadline::after(kQuietBeforeSync);
    if (const auto patience = job.task.value().terms.patience_seconds; patience && job.times_displaced == 0)
      impatient_.emplace(static_cast<double>(job.arrival) / 1e9 + *patience, job.id, job.arrival);
    window_.value().put(job.request());
  }

  [[nodiscard]] std::optional<JobState> state_of(const std::string& id) const {
    if (const auto job = find(id)) return job->state;
    return endings_.contains(id) ? std::optional(endings_.at(id)) : std::nullopt;
  }

  static Error cannot_follow(const std::string& id, const std::string& other, std::optional<JobState> state) {
    if (!state)
      return {sformat("the files of job {}, which this one was to follow, are gone", other),
              "submit it anew"};
    return {sformat("job {}, which this one was to follow, ended as {}", other, job_state_name(*state)),
            sformat("queue both again with `gpuseat queue requeue {} {}`", other, id)};
  }

  /// So that the other's files can be deleted.
  void note_succeeded(const std::string& id, const std::string& other) const {
    try {
      if (auto file = store_.open(id, O_RDWR)) file->note_succeeded(other);
    } catch (const Error&) {
      return;  // on a full disk the queue's log still has it
    }
  }

  void give_up(const std::string& id, JobState state, const Error& why) {
    store_.end_waiting(id, state, why);
    changed_.insert(id);
  }

  void start_jobs() {
    while (window_ && changed_.empty()) {
      Strings ids;
      int without_gpu = 0;
      for (const auto& [id, process] : running_) {
        ids.push_back(id);
        without_gpu += process.has_gpu ? 0 : 1;
      }
      auto id = window_->next(ids, without_gpu < cores_);
      if (!id && window_->waiting_with_process() < kMostGivingUp) id = next_overdue();
      if (!id || !start(*id)) return;
    }
  }

  /// A job whose --wait has run out. Its own guard has the last look, and says why it gives up.
  std::optional<std::string> next_overdue() {
    while (seconds_to_overdue() <= 0) {
      const auto [moment, id, arrival] = impatient_.extract(impatient_.begin()).value();
      const auto job = window_.value().waiting().find(id);
      if (job == window_.value().waiting().end() || job->second.arrival != arrival) continue;
      if (job->second.count > 0 && job->second.obstacle.empty()) return id;
      give_up(id, JobState::kFailed, {"the job's turn has not come within its --wait", "wait longer"});
    }
    return std::nullopt;
  }

  [[nodiscard]] double seconds_to_overdue() const {
    if (impatient_.empty()) return HUGE_VAL;
    return std::get<0>(*impatient_.begin()) - static_cast<double>(ledger::nanoseconds_since_boot()) / 1e9;
  }

  bool start(const std::string& id) {
    // If it does not start, its file says why.
    changed_.insert(id);
    auto file = store_.open(id, O_RDWR);
    if (!file) return false;
    const os::ByteLock lock = file->lock();
    const SubmittedJob job = store_.read(*file);
    if (job.state != JobState::kWaiting || job.queue != queue_.name() || job.has_process) return false;
    const os::Descriptor claim = file->claim();
    const os::Descriptor request = claim ? window_.value().hand_over(id) : os::Descriptor();
    if (!request) throw Error("the job cannot be started now", "wait");
    start_job_process(store_, job, claim, request);
    if (auto watched = store_.open(id, O_RDONLY))
      running_.emplace(id, Running{std::move(*watched), job.task.value().terms.count > 0});
    changed_.erase(id);
    return true;
  }

  void start_on_end() {
    while (!owed_on_end_.empty() && length(on_end_processes_) < kMostOnEndAtOnce) {
      if (const auto job = find(*owed_on_end_.begin()))
        on_end_processes_.insert(start_on_end_process(store_, *job));
      owed_on_end_.erase(owed_on_end_.begin());
    }
  }

  [[nodiscard]] bool is_idle() const {
    return running_.empty() && postponed_.empty() && owed_on_end_.empty() &&
           (!window_ || window_->waiting().empty());
  }

  bool retire() {
    const os::Descriptor lock = store_.lock_queues();
    if (queue_.has_news()) return false;
    window_.reset();
    queue_.remove();
    return true;
  }

  void sleep() {
    for (const std::string& id : quiet_.passed() ? std::exchange(unsynced_, {}) : Strings()) {
      if (const auto file = store_.open(id, O_RDONLY)) file->sync();
    }
    const double seconds = std::min({watch_.longest_wait(kLookSeconds), std::max(seconds_to_overdue(), 0.05),
                                     unsynced_.empty() ? HUGE_VAL : kQuietBeforeSync});
    if (window_) return window_->wait({watch_.descriptor(), signals_.descriptor()}, seconds);
    watch_.wait(std::min(seconds, kQuietBeforeSync));
  }

  struct Running {
    JobFile file;
    bool has_gpu = true;
  };

  const JobStore& store_;
  QueueLog queue_;
  const Environment& env_;
  os::FileWatch watch_;
  os::HeldSignals signals_{{SIGCHLD, SIGTERM}};
  int cores_ = os::cpuset().count();

  pid_t standby_ = 0;
  os::Descriptor to_standby_;
  std::optional<os::Deadline> terminated_;
  std::optional<os::Deadline> standby_terminated_;

  std::set<std::string> changed_;    ///< the jobs whose files are to be read again
  std::set<std::string> postponed_;  ///< those of them that could not be read or written
  std::optional<LedgerWindow> window_;
  std::map<std::string, Running> running_;
  std::map<std::string, std::set<std::string>> followers_;
  std::map<std::string, JobState> endings_;
  std::set<std::tuple<double, std::string, std::uint64_t>> impatient_;  ///< when, who, and its arrival
  std::map<std::string, std::pair<int, int>> false_starts_;  ///< how often it was displaced, and those since
  std::set<std::string> complained_;
  std::set<std::string> owed_on_end_;
  std::set<pid_t> on_end_processes_;
  Strings unsynced_;
  os::Deadline quiet_ = os::Deadline::after(0);
  os::Deadline next_look_ = os::Deadline::after(kLookSeconds);
};

}  // namespace

int run_dispatcher(const JobStore& store, const std::string& queue, const Environment& env, bool is_standby) {
  ::prctl(PR_SET_NAME, is_standby ? "gpuseat-standby" : "gpuseat-queue");
  if (is_standby) {
    const os::Deadline soonest = os::Deadline::after(kLookSeconds);
    static_cast<void>(os::Descriptor(::dup(STDIN_FILENO)).read_until_closed(os::Deadline::never()));
    if (!os::exists(store.queue_path(queue))) return 0;
    // Or a dispatcher that dies at once would be started again without a pause.
    ::poll(nullptr, 0, soonest.left_ms());
    ::prctl(PR_SET_NAME, "gpuseat-queue");
  }
  if (auto log = QueueLog::open(store.queue_path(queue), O_RDWR))
    JobDispatcher(store, std::move(*log), env).run();
  return 0;
}

}  // namespace gpuseat::jobs
