#include "batch/runner.h"

#include "base/error.h"
#include "batch/quarantine.h"
#include "batch/task_log.h"
#include "batch/task_queue.h"
#include "os/files.h"

namespace gpuseat::batch {
namespace {

using exec::Step;
using exec::TreeId;
using launch::DaemonHealth;

constexpr double kTickSeconds = 0.1;
constexpr double kReviewSeconds = 0.5;
constexpr double kFaultCheckSeconds = 5;
/// A scheduler signals the tasks and the batch in no set order.
constexpr double kSignalLagSeconds = 2;
constexpr int kNamedFailures = 20;
/// A task that is there whenever a daemon dies may be the cause.
constexpr int kMostExcuses = 3;

struct Running {
  ClaimedTask claimed;
  Slot slot;
  TaskLog log;
  double started = 0;
  pid_t pid = 0;
  /// Set once it is being stopped, after which its own status says nothing.
  std::optional<Outcome> verdict = {};
  bool lost_its_daemon = false;
};

/// A task that a signal killed a moment ago.
struct Signalled {
  int task;
  int status;
  double seconds;
  double when;
};

class Runner {
 public:
  Runner(Journal& journal, const Machine& machine, const BatchOptions& options, bool peers,
         const Console& console)
      : journal_(journal),
        machine_(machine),
        slots_(machine.slots),
        options_(options),
        peers_(peers),
        console_(console) {
    // Enough to stop the tasks and write the journal before the scheduler's signal.
    if (const auto left = machine.job_seconds_left) deadline_ = now() + *left - std::min(30.0, *left / 20);
    if (options.time_limit_seconds) deadline_ = std::min(*options.time_limit_seconds, deadline_);
  }

  Ending run() {
    for (attempt([&] { fill_slots(); }); !running_.empty() || more_to_come();
         attempt([&] { fill_slots(); })) {
      const exec::Events events = machine_.supervisor.wait(next_tick_ - now());
      for (const os::Signal& signal : events.signals) heed(signal.number);
      for (const exec::Event& event : events.trees) attempt([&] { handle(event); });
      if (now() >= next_tick_) attempt([&] { tick(); });
    }
    ending_.seconds = now();
    ending_.slots = slots_.size();
    attempt([&] { show_the_rest(); });
    if (failure_) throw Error(*failure_);
    return ending_;
  }

 private:
  [[nodiscard]] double now() const { return machine_.clock(); }

  /// Whether a moment has come, which then moves on by `period`.
  bool is_due(double& moment, double period) const {
    if (now() < moment) return false;
    moment = now() + period;
    return true;
  }

  /// After an error, such as a full disk, no task is started, and those that run may finish.
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (!failure_) failure_ = error;
      start_no_more("an error");
    }
  }

  void start_no_more(const std::string& reason) {
    if (ending_.reason.empty()) ending_.reason = reason;
  }

  /// A launcher kills all copies when one fails, so none leaves while its peers work.
  [[nodiscard]] bool more_to_come() const {
    if (!ending_.reason.empty()) return peers_ && !ending_.stopped && !failure_ && peers_are_running();
    return queue_.has_more() || !queue_.running_elsewhere().empty() || quarantine_.has_work();
  }

  [[nodiscard]] bool peers_are_running() const {
    for (int task = 0; journal_.count(Outcome::kRunning) > 0 && task < journal_.tasks().size(); ++task) {
      if (journal_.state(task).outcome == Outcome::kRunning && journal_.is_claimed(task)) return true;
    }
    return false;
  }

  [[nodiscard]] int waiting() const { return unfinished(journal_) - journal_.count(Outcome::kRunning); }
  /// In whole tasks. One that is overdue may go on for a while yet.
  [[nodiscard]] double work_left_on(int card) const {
    const double usual = journal_.durations().mean();
    double left = 0;
    for (const auto& [tree, task] : running_) {
      if (task.slot.lease.card == card)
        left += usual > 0 ? std::max(1 - (now() - task.started) / usual, 0.25) : 1;
    }
    return left;
  }

  [[nodiscard]] std::string name_of(int task) const {
    return sformat("task {} ({})", task + 1, quoted(journal_.tasks().shown(task)));
  }

  [[nodiscard]] Ints trees_where(const std::function<bool(const Running&)>& wanted) const {
    Ints trees;
    for (const auto& [tree, task] : running_) {
      if (wanted(task)) trees.push_back(tree);
    }
    return trees;
  }

  void stop(const Ints& trees, Outcome verdict, Step first, double warning_seconds = 0) {
    for (const TreeId tree : trees) {
      running_.at(tree).verdict = running_.at(tree).verdict.value_or(verdict);
      machine_.supervisor.stop(tree, first, warning_seconds);
    }
  }

  void stop_all(const std::string& reason, Step first) {
    start_no_more(reason);
    ending_.stopped = true;
    stop(trees_where([](const Running&) { return true; }), Outcome::kStopped, first);
  }

  void heed(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      if (ending_.reason.empty())
        console_.say("note", "the scheduler warns of the job's end, so no more tasks are started");
      return start_no_more("the scheduler's warning");
    }
    // Only a person's second Ctrl-C cuts the grace short: a guard or a scheduler may well ask twice.
    const bool insists = signal == SIGINT && std::exchange(ending_.interrupted, true);
    stop_all(sformat("signal {}", signal), insists ? Step::kKill : Step::kAsk);
    attempt([&] {
      const Journal::Turn turn(journal_);
      for (const Signalled& task : std::exchange(signalled_, {})) {
        if (now() - task.when < kSignalLagSeconds)
          journal_.record_end(task.task, Outcome::kStopped, task.status, task.seconds);
      }
    });
  }

  bool may_start() {
    const Sample& durations = journal_.durations();
    if (waiting() > 0 && now() + durations.mean() + durations.deviation() >= deadline_)
      start_no_more("the time limit");
    if (options_.halt && journal_.failures() > earlier_failures_) start_no_more("--halt");
    return ending_.reason.empty();
  }

  void fill_slots() {
    if (quarantine_.has_work()) tend_quarantine();
    const auto is_open = [&](const std::string& daemon) { return quarantine_.is_open(daemon); };
    for (std::optional<Slot> slot;
         queue_.has_more() && ending_.reason.empty() && (slot = slots_.find_free(is_open));) {
      // Without its daemon, a task would run without MPS and without a word.
      if (!slot->daemon.empty() && !slots_.daemon_is_there(slot->daemon)) {
        isolate(slot->daemon, {DaemonHealth::kGone});
      } else if (!start_in(*slot, std::nullopt)) {
        break;
      }
    }
    if (running_.empty() && !quarantine_.has_work() && !slots_.find_free(is_open))
      slots_.review(false, unfinished(journal_));
    if (running_.empty() && !quarantine_.has_work() && !slots_.find_free(is_open))
      start_no_more("GPUs or MPS servers that cannot be used");
  }

  /// The next task, or a suspect, which has the GPU to itself.
  bool start_in(Slot slot, std::optional<int> suspect) {
    std::optional<ClaimedTask> claimed;
    {
      const Journal::Turn turn(journal_);
      if (may_start()) claimed = suspect ? queue_.take(*suspect) : queue_.take();
      if (!claimed) return false;
      journal_.record_start(claimed->task, {machine_.host, slot.gpus});
    }
    const int task = claimed->task;
    const TaskList& tasks = journal_.tasks();
    const bool elsewhere = !options_.workdir.empty();
    TaskLog log(journal_.log_path(task, task + 1), journal_.state(task).attempts == 1);
    const os::Descriptor output = log.take_descriptor();
    exec::Program program = slots_.occupy(slot, tasks.command(task, elsewhere), suspect ? 0 : waiting(),
                                          work_left_on(slot.lease.card));
    program.directory = tasks.expand(options_.workdir, task);
    program.output = output.get();
    program.claim = claimed->claim.get();
    // If this fails, so does the task, and its log says why.
    if (elsewhere) os::make_directories(program.directory);
    program.env.set("GPUSEAT_TASK_ID", std::to_string(task + 1));
    if (tasks.has_inputs()) program.env.set("GPUSEAT_TASK_INPUT", tasks.expand("{}", task, elsewhere));
    const TreeId tree = machine_.supervisor.start(program);
    running_.emplace(tree, Running{std::move(*claimed), slot, std::move(log), now()});
    return true;
  }

  void tend_quarantine() {
    for (const std::string& daemon : quarantine_.daemons()) {
      if (!trees_where([&](const Running& task) { return task.slot.daemon == daemon; }).empty()) continue;
      if (quarantine_.awaits_server(daemon)) {
        for (const int task : quarantine_.server_renewed(daemon, slots_.renew(daemon))) queue_.put_back(task);
      }
      if (quarantine_.is_lost(daemon)) {
        console_.say("warning", sformat("the MPS daemon at {} cannot be made to work again, and gets no more "
                                        "tasks; `gpuseat mps status` lists its clients",
                                        daemon));
        continue;
      }
      const auto slot = slots_.find_free([&](const std::string& candidate) { return candidate == daemon; });
      // Other tasks may fill all the slots for now.
      if (!slot && !running_.empty()) continue;
      for (std::optional<int> suspect; (suspect = quarantine_.next_suspect(daemon));) {
        if (!slot) queue_.put_back(*suspect);
        if (slot && start_in(*slot, suspect)) break;
      }
    }
  }

  void check_daemon(const std::string& daemon) {
    if (daemon.empty() || ending_.stopped || quarantine_.awaits_server(daemon) || quarantine_.is_lost(daemon))
      return;
    if (const DaemonHealth health = slots_.examine(daemon); health.state != DaemonHealth::kSound)
      isolate(daemon, health);
  }

  void isolate(const std::string& daemon, const DaemonHealth& health) {
    const Ints victims =
        trees_where([&](const Running& task) { return task.slot.daemon == daemon && !task.verdict; });
    if (!victims.empty() && slots_.drop_if_lost(running_.at(victims.front()).slot))
      return stop(victims, Outcome::kStopped, Step::kAsk);
    if (health.state == DaemonHealth::kGone) {
      // Its server may still serve them, and without the daemon they cannot be stopped safely.
      for (const TreeId tree : victims) running_.at(tree).lost_its_daemon = true;
      console_.say("warning", sformat("the MPS daemon at {} has died; its GPU gets a new one when its tasks "
                                      "have ended, and those that fail run again",
                                      daemon));
      return quarantine_.begin(daemon, {});
    }
    const Ints accused =
        filtered(victims, [&](TreeId tree) { return holds(health.accused, running_.at(tree).pid); });
    Ints suspects;
    for (const TreeId tree : accused.empty() ? victims : accused)
      suspects.push_back(running_.at(tree).claimed.task);
    const bool alone = victims.size() == 1 && !slots_.shares_daemon(running_.at(victims.front()).slot);
    if (!victims.empty() && !alone) {
      console_.say(
          "warning",
          sformat("the MPS server of GPU {} faulted under {}; they will run again on a fresh one, {} alone",
                  running_.at(victims.front()).slot.gpus, counted(victims.size(), "task"),
                  counted(suspects.size(), "suspect")));
    }
    // Among other launches' clients the culprit is not known, unless it is there at one fault after another.
    const bool guilty = alone || (victims.size() == 1 && !excuse(suspects.front()));
    quarantine_.begin(daemon, guilty ? Ints() : suspects);
    stop(victims, guilty ? Outcome::kFaulted : Outcome::kStopped, Step::kAsk);
  }

  bool excuse(int task) { return ++excuses_[task] <= kMostExcuses; }

  void handle(const exec::Event& event) {
    Running& task = running_.at(event.tree);
    if (event.kind == exec::Event::kEnded) return finish(event.tree, event.status);
    if (event.kind == exec::Event::kLingers) {
      if (!std::exchange(said_lingering_, true))
        console_.say("note", exec::lingering_text(name_of(task.claimed.task), event));
      return;
    }
    task.pid = event.pid;
    if (event.pid != 0) return;
    task.verdict = Outcome::kStopped;
    throw Error::relayed(event.text);
  }

  /// kStopped for a failure that is not the task's own.
  Outcome judge(const Running& task, int status) {
    if (task.verdict || status == 0) return task.verdict.value_or(Outcome::kDone);
    const bool blameless = slots_.drop_if_lost(task.slot) ||
                           (task.lost_its_daemon && excuse(task.claimed.task)) ||
                           (task.log.mentions_out_of_memory() && slots_.make_room(task.slot));
    return blameless ? Outcome::kStopped : Outcome::kFailed;
  }

  void finish(TreeId tree, int status) {
    if (status != 0 && !running_.at(tree).verdict)
      attempt([&] { check_daemon(running_.at(tree).slot.daemon); });
    Running task = std::move(running_.extract(tree).mapped());
    const int number = task.claimed.task;
    const double seconds = now() - task.started;
    slots_.vacate(task.slot);

    Outcome outcome = judge(task, status);
    const bool may_retry = outcome == Outcome::kFailed || outcome == Outcome::kTimedOut;
    if (may_retry && journal_.state(number).retries < options_.retries) outcome = Outcome::kRetry;
    {
      const Journal::Turn turn(journal_);
      journal_.record_end(number, outcome, status, seconds);
      journal_.release(number, task.claimed.claim);
    }
    if (!is_final(outcome) && !quarantine_.is_suspect(number)) queue_.put_back(number);
    if (outcome == Outcome::kFailed && status > 128) signalled_.push_back({number, status, seconds, now()});
    ending_.ran += is_final(outcome) ? 1 : 0;
    if (is_failure(outcome)) announce_failure(task, outcome, status);
    if (options_.tag) {
      task.log.close();
      unshown_.emplace_back(number, std::move(task.log));
    }
    // A change of seats waits for the quarantine, which counts on them.
    if (!quarantine_.has_work()) slots_.task_ended(task.slot, seconds, waiting());
  }

  void announce_failure(const Running& task, Outcome outcome, int status) {
    if (outcome != Outcome::kFaulted && ++named_failures_ > kNamedFailures) return;
    std::string what = sformat("failed with status {}", status);
    if (outcome == Outcome::kTimedOut) what = "passed its --timeout";
    if (outcome == Outcome::kFaulted) what = "is the culprit: it faults the MPS server even when alone";
    console_.say("warning", sformat("{} {}; see {}", name_of(task.claimed.task), what, task.log.path()));
  }

  /// The logs are the buffer: no more is read from them than the reader takes. False if that has stalled.
  bool show_output() {
    const auto show = [&](int task, TaskLog& log) {
      const std::string lines = log.tagged_lines(sformat("[{}] ", task + 1));
      if (!lines.empty()) console_.output(lines);
      return !lines.empty();
    };
    const double until = now() + kTickSeconds / 2;
    bool taken = console_.flush();
    for (; taken && !unshown_.empty() && now() < until; taken = console_.flush()) {
      if (!show(unshown_.front().first, unshown_.front().second)) unshown_.pop_front();
    }
    for (auto task = running_.begin(); taken && unshown_.empty() && task != running_.end(); ++task) {
      if (show(task->second.claimed.task, task->second.log)) taken = console_.flush();
    }
    return taken;
  }

  /// Waits for a pager as any program would, but not past a signal or the time limit.
  void show_the_rest() {
    for (double last_taken = now(); options_.tag;) {
      if (show_output()) last_taken = now();
      if (unshown_.empty() && console_.flush()) return;
      for (const os::Signal& signal : machine_.supervisor.wait(0).signals) heed(signal.number);
      ending_.stopped = ending_.stopped || now() >= deadline_;
      if (ending_.stopped && now() - last_taken > 1) return;
    }
  }

  void tick() {
    next_tick_ = now() + kTickSeconds;
    if (now() >= deadline_ && !ending_.stopped) stop_all("the time limit", Step::kAsk);
    if (const auto timeout = options_.timeout_seconds) {
      // Warned only now: one that saved its state and left in time would pass for done.
      stop(trees_where([&](const Running& task) { return !task.verdict && now() - task.started > *timeout; }),
           Outcome::kTimedOut, Step::kWarn, exec::warning_seconds(*timeout));
    }
    std::erase_if(signalled_, [&](const Signalled& task) { return now() - task.when > kSignalLagSeconds; });
    if (is_due(next_fault_check_, kFaultCheckSeconds)) {
      for (const std::string& daemon : slots_.daemons()) check_daemon(daemon);
    }
    if ((peers_ || !queue_.running_elsewhere().empty()) && is_due(next_visit_, peers_ ? 1 : kTickSeconds))
      look_at_others();
    if (!ending_.stopped && !quarantine_.has_work() && is_due(next_review_, kReviewSeconds))
      slots_.review(!ending_.reason.empty() || (!queue_.has_more() && queue_.running_elsewhere().empty()),
                    unfinished(journal_));
    console_.progress();
    if (options_.tag) show_output();
  }

  void look_at_others() {
    const Journal::Turn turn(journal_);
    if (queue_.has_more() || queue_.revisit() == 0 || peers_ || std::exchange(named_orphans_, true)) return;
    const int task = queue_.running_elsewhere().front();
    console_.say("warning", sformat("{} is still running from a batch that was killed, and will run again "
                                    "when it has ended; end it to go on sooner",
                                    name_of(task)));
  }

  Journal& journal_;
  const Machine& machine_;
  Slots& slots_;
  const BatchOptions& options_;
  bool peers_;
  const Console& console_;
  TaskQueue queue_{journal_};
  Quarantine quarantine_;
  std::map<TreeId, Running> running_;
  std::deque<std::pair<int, TaskLog>> unshown_;
  std::vector<Signalled> signalled_;
  std::map<int, int> excuses_;
  double deadline_ = HUGE_VAL;
  double next_tick_ = now() + kTickSeconds;
  double next_visit_ = next_tick_;
  double next_review_ = now() + kReviewSeconds;
  double next_fault_check_ = now() + kFaultCheckSeconds;
  int earlier_failures_ = journal_.failures();
  int named_failures_ = 0;
  bool named_orphans_ = false;
  bool said_lingering_ = false;
  std::optional<Error> failure_;
  Ending ending_;
};

}  // namespace

int unfinished(const Journal& journal) {
  return journal.tasks().size() - journal.count(Outcome::kDone) - journal.failures();
}

Ending run_tasks(Journal& journal, const Machine& machine, const BatchOptions& options, bool peers,
                 const Console& console) {
  return Runner(journal, machine, options, peers, console).run();
}

}  // namespace gpuseat::batch
