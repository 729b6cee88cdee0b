#include "batch/runner.h"

#include <filesystem>

#include "batch/recovery.h"
#include "batch/task_program.h"

namespace gpuseat::batch {
namespace {

using engine::Attempt;
using exec::Step;

/// In place of a task, for the engine.
constexpr int kScript = -1;

constexpr double kTickSeconds = 0.1;
constexpr double kReviewSeconds = 0.5;
constexpr double kFaultCheckSeconds = 5;
/// A copy that shares the journal asks the file system for news this often, and ever more rarely while none
/// comes that it can use.
constexpr double kShortestVisitSeconds = 0.5;
constexpr double kLongestVisitSeconds = 4;
/// A scheduler signals the tasks and the batch in no set order.
constexpr double kSignalLagSeconds = 2;
constexpr int kNamedFailures = 20;

/// A task that a signal killed a moment ago.
struct Signalled {
  int task;
  TaskEnd end;
  double when;
};

double deadline_of(const Machine& machine, const BatchOptions& options) {
  const double left = machine.job_seconds_left.value_or(HUGE_VAL);
  // Enough to stop the tasks and write the journal before the scheduler's signal.
  return std::min(options.time_limit_seconds.value_or(HUGE_VAL),
                  machine.clock() + left - std::min(30.0, left / 20));
}

class Runner : public engine::Source {
 public:
  Runner(Journal& journal, Intake& intake, const Machine& machine, const BatchOptions& options,
         Company company, const Console& console)
      : journal_(journal),
        intake_(intake),
        machine_(machine),
        cards_(machine.cards),
        options_(options),
        company_(company),
        console_(console) {}

  Ending run() {
    dispatcher_.name_misfits(cards_.capacity(progress()), console_.say);
    take_up_tasks(0);
    if (machine_.script) engine_.start(kScript, *machine_.script);
    machine_.on_script_start();
    std::optional<Error> failure;
    try {
      engine_.run(*this);
      if (!dispatcher_.reason().empty()) start_no_more(dispatcher_.reason());
      note_findings();
      // A peer's last task may have ended since the journal was read.
      if (company_ != Company::kNone) const Journal::Turn turn(journal_);
    } catch (const Error& error) {
      failure = error;
    }
    ending_.seconds = now();
    show_the_rest();
    if (failure) throw Error(*failure);
    return ending_;
  }

  void start_tasks() override {
    if (recovery_.has_work())
      recovery_.tend(cards_.capacity(progress()), [&](const admit::Grant& grant) { return start(grant); });
    const auto choose = [&] {
      if (!queue_.has_more() || !may_start()) return std::optional<admit::Grant>();
      const admit::Capacity& capacity = cards_.capacity(progress());
      return dispatcher_.next(capacity, grants_of(running_), recovery_.closed_cards(capacity), now());
    };
    while (const auto grant = choose()) {
      if (recovery_.admits(*grant)) start(*grant);
    }
    if (!running_.empty() || recovery_.has_work()) return;
    if (ending_.reason.empty() && !queue_.front().empty()) {
      cards_.review(workload_, false, {});
      if (!choose() && !queue_.front().empty()) start_no_more("GPUs or MPS servers that cannot be used");
    } else if (queue_.running_elsewhere().empty() && queue_.has_more()) {
      start_no_more(dispatcher_.reason().empty() ? "a failure before a `wait` or a BARRIER CHECK"
                                                 : dispatcher_.reason());
    }
    // It may be waiting for tasks that will not start.
    if ((!ending_.reason.empty() || !dispatcher_.reason().empty()) && engine_.attempts().contains(kScript) &&
        !engine_.attempts().at(kScript).verdict)
      engine_.stop(kScript, Outcome::kStopped, Step::kAsk);
  }

  bool has_more() override {
    if (!ending_.reason.empty()) return company_ == Company::kPeers && !ending_.stopped && peers_are_running_;
    if (has_work()) return true;
    // Whoever adds a task after this finds that no batch is running.
    const os::ByteLock door = journal_.locks().door();
    const bool is_fed = journal_.tasks().is_script() && journal_.locks().is_claimed(JournalLocks::kScript) &&
                        !machine_.script;
    look_at_intake(true);
    is_fed_elsewhere_ = is_fed;
    if (has_work()) return true;
    journal_.locks().leave();
    return false;
  }

  void on_signal(const os::Signal& signal) override {
    const bool is_warning = signal.number == SIGUSR1 || signal.number == SIGUSR2 || signal.number == SIGURG;
    if (is_warning) {
      if (ending_.reason.empty())
        console_.say("note", "the scheduler warns of the job's end, so no more tasks are started");
      start_no_more("the scheduler's warning");
      warning_status_ = 128 + signal.number;
    } else {
      // Only a person's second Ctrl-C cuts the grace short: a guard or a scheduler may well ask twice.
      const bool insists = signal.number == SIGINT && std::exchange(ending_.interrupted, true);
      stop_all(sformat("signal {}", signal.number), insists ? Step::kKill : Step::kAsk);
    }
    const Journal::Turn turn(journal_);
    for (Signalled& task : std::exchange(signalled_, {})) {
      task.end.outcome = Outcome::kStopped;
      if (now() - task.when < kSignalLagSeconds && (!is_warning || task.end.status == warning_status_))
        journal_.record_end(task.task, task.end);
    }
  }

  void on_event(const Attempt& attempt, const exec::Event& event) override {
    if (event.kind == exec::Event::kStarted && event.pid == 0) throw Error::relayed(event.text);
    if (event.kind == exec::Event::kLingers && attempt.task != kScript &&
        !std::exchange(said_lingering_, true))
      console_.say("note", exec::lingering_text(journal_.name_of(attempt.task), event));
  }

  void on_end(const Attempt& attempt, const exec::Event& event) override {
    if (event.warned) start_no_more("a warning of the job's end");
    if (attempt.task != kScript) return finish(attempt, event.status);
    if (attempt.outcome(event.status) != Outcome::kDone) ending_.script_status = event.status;
    look_at_intake(false);
    workload_.tasks = std::max(journal_.unfinished(), 1);
  }

  double on_tick() override {
    const double next_step = ending_.stopped ? HUGE_VAL : cards_.steer(engine_, progress());
    if (!is_due(next_tick_, kTickSeconds)) return std::min(next_step, next_tick_ - now());
    if (now() >= deadline_ && !ending_.stopped) stop_all("the time limit", Step::kAsk);
    std::erase_if(signalled_, [&](const Signalled& task) { return now() - task.when > kSignalLagSeconds; });
    if (company_ == Company::kNone || is_due(next_visit_, visit_seconds_)) visit_journal();
    if (!ending_.stopped && is_due(next_fault_check_, kFaultCheckSeconds))
      recovery_.check_all(cards_.capacity(progress()));
    if (is_due(next_review_, kReviewSeconds)) review();
    console_.progress();
    if (options_.tag) show_output();
    return std::min(next_step, kTickSeconds);
  }

  /// After an error, such as a full disk, no task is started, and those that run may finish.
  void on_error() override {
    start_no_more("an error");
    if (engine_.attempts().contains(kScript)) engine_.stop(kScript, Outcome::kStopped, Step::kAsk);
  }

 private:
  [[nodiscard]] double now() const { return engine_.now(); }

  /// Whether a moment has come, which then moves on by `period`.
  bool is_due(double& moment, double period) const {
    if (now() < moment) return false;
    moment = now() + period;
    return true;
  }

  void start_no_more(const std::string& reason) {
    if (ending_.reason.empty()) ending_.reason = reason;
  }

  void stop_all(const std::string& reason, Step first) {
    start_no_more(reason);
    ending_.stopped = true;
    engine_.stop_all(first);
  }

  [[nodiscard]] bool has_work() const {
    return queue_.has_more() || recovery_.has_work() || is_fed_elsewhere_ ||
           (company_ != Company::kOtherJobs && !queue_.running_elsewhere().empty());
  }

  [[nodiscard]] int waiting() const { return journal_.unfinished() - journal_.count(Outcome::kRunning); }

  [[nodiscard]] Progress progress() const {
    // More tasks at once make each slower, by up to four times.
    const bool is_short_of_time = std::ranges::any_of(engine_.attempts(), [&](const auto& entry) {
      const double seconds = std::max(now() - entry.second.started, journal_.durations().mean());
      return entry.first != kScript &&
             4 * seconds > std::min(deadline_, entry.second.time_limit.value_or(HUGE_VAL));
    });
    return {now(), ending_.reason.empty() ? std::max(waiting(), queue_.has_more() ? 1 : 0) : 0,
            is_short_of_time};
  }

  bool may_start() {
    // Where tasks state their times, a short one may still fit.
    if (waiting() > 0 && !journal_.tasks().has_needs() && dispatcher_.is_out_of_time(now()))
      start_no_more("the time limit");
    if (options_.halt && journal_.failures() - journal_.count(Outcome::kCancelled) > earlier_failures_)
      start_no_more("--halt");
    return ending_.reason.empty();
  }

  /// In whole tasks.
  [[nodiscard]] double work_left_on(int card) const {
    const double usual = journal_.durations().mean();
    double left = 0;
    for (const auto& [task, one] : running_) {
      // One that is overdue may go on for a while yet.
      if (one.seat.card() == card)
        left += usual > 0 ? std::max(1 - (now() - engine_.attempts().at(task).started) / usual, 0.25) : 1;
    }
    return left;
  }

  bool start(const admit::Grant& grant) {
    const int task = grant.demand.id;
    if (queue_.leave_to_others(task)) return false;
    os::Descriptor claim;
    {
      const Journal::Turn turn(journal_);
      if (may_start()) claim = queue_.take(task);
      if (!claim) return false;
      // It was cancelled while a batch ran it that has gone since.
      if (journal_.is_to_be_cancelled(task)) {
        journal_.record_end(task, {Outcome::kCancelled});
        return false;
      }
      journal_.record_start(task, {machine_.host, cards_.labels_of(grant.cards)});
    }
    visit_seconds_ = kShortestVisitSeconds;
    TaskLog log(journal_.log_path(task), journal_.state(task).attempts == 1);
    const os::Descriptor output = log.take_descriptor();
    TaskSeat seat{.task = task, .grant = grant};
    seat.work_beside = work_left_on(seat.card());
    const sources::AddedTask* added = journal_.tasks().added(task);
    exec::Program program;
    try {
      program = cards_.occupy(seat, task_command(journal_, task, options_),
                              added ? added->changes() : EnvironmentChanges(), progress());
    } catch (const Error& refusal) {
      fail_unstarted(task, output, refusal.what());
      return false;
    }
    program.output = output.get();
    program.claim = claim.get();
    prepare_task(journal_, task, options_, program);
    engine_.start(task, program, grant.demand.seconds ? grant.demand.seconds : options_.timeout_seconds);
    running_.emplace(task, Running{std::move(claim), seat, std::move(log)});
    ending_.most_at_once = std::max(ending_.most_at_once, length(running_));
    const auto is_beside = [&](const auto& entry) {
      return seat.card() >= 0 && entry.second.seat.card() == seat.card();
    };
    const auto together = static_cast<int>(std::ranges::count_if(running_, is_beside));
    for (auto& entry : running_) {
      if (is_beside(entry)) entry.second.most_beside = std::max(entry.second.most_beside, together - 1);
    }
    return true;
  }

  void fail_unstarted(int task, const os::Descriptor& log, const std::string& why) {
    static_cast<void>(log.write_all(sformat("gpuseat: {}\n", why)));
    const Journal::Turn turn(journal_);
    journal_.record_end(task, {Outcome::kFailed, kStatusFailure});
    if (++named_failures_ <= kNamedFailures)
      console_.say("warning", sformat("{} is not run: {}", journal_.name_of(task), why));
  }

  /// kStopped for a failure that is not the task's own.
  TaskEnd judge(const Attempt& attempt, const Running& task, int status, bool& needs_more_room) {
    TaskEnd end{attempt.outcome(status), status, now() - attempt.started,
                task.peak_mib,           false,  task.log.start()};
    if (attempt.verdict) return end;
    // Some schedulers send their warning to every process of the job.
    const bool blameless =
        status != 0 && (status == warning_status_ || cards_.drop_if_lost(task.seat.grant.cards) ||
                        (task.lost_its_daemon && recovery_.excuse(attempt.task)));
    auto [shortage, gave_up] =
        blameless || task.seat.card() < 0 ? Complaint() : task.log.complaint(output_files(attempt.task));
    if (!blameless && cards_.lost_a_kernel(task.seat)) shortage = Shortage::kMemory;
    const bool has_room =
        shortage != Shortage::kNone && cards_.make_room(task.seat, shortage, task.most_beside);
    // Alone, a program that complains and goes on does what it would without gpuseat.
    if (status == 0 && !has_room && !(gave_up && shortage == Shortage::kMemory)) return end;
    end.out_of_memory = shortage == Shortage::kMemory;
    needs_more_room = has_room || end.out_of_memory;
    end.outcome = blameless || has_room ? Outcome::kStopped : Outcome::kFailed;
    return end;
  }

  [[nodiscard]] Strings output_files(int task) const {
    Strings files = journal_.tasks().output_files(task);
    for (std::string& file : files) file = std::filesystem::path(journal_.directory_of(task)) / file;
    return files;
  }

  void finish(Attempt attempt, int status) {
    const int number = attempt.task;
    Running task = std::move(running_.extract(number).mapped());
    if (status != 0 && !attempt.verdict && !ending_.stopped)
      attempt.verdict = recovery_.check_after(task, attempt.pid);
    bool needs_more_room = false;
    TaskEnd end = judge(attempt, task, status, needs_more_room);
    cards_.vacate(task.seat, end.outcome, progress());
    const bool may_retry = end.outcome == Outcome::kFailed || end.outcome == Outcome::kTimedOut;
    if (may_retry && journal_.state(number).retries < options_.retries) end.outcome = Outcome::kRetry;
    {
      const Journal::Turn turn(journal_);
      if (!is_final(end.outcome) && journal_.is_to_be_cancelled(number)) end.outcome = Outcome::kCancelled;
      journal_.record_end(number, end);
      JournalLocks::release(journal_.tasks().key(number), task.claim);
    }
    machine_.on_task_end(task.seat, end);
    if (is_final(end.outcome)) {
      ++ending_.ran;
      dispatcher_.task_ended();
    } else if (!recovery_.is_suspect(number)) {
      needs_more_room ? dispatcher_.give_more_room(number, task.most_beside, now()) : queue_.put_back(number);
    }
    if (end.outcome == Outcome::kFailed && status > 128) signalled_.push_back({number, end, now()});
    if (is_failure(end.outcome) && end.outcome != Outcome::kCancelled) announce_failure(attempt, task, end);
    if (options_.tag) output_.add_ended(journal_.state(number).id, std::move(task.log));
  }

  void announce_failure(const Attempt& attempt, const Running& task, const TaskEnd& end) {
    if (end.outcome != Outcome::kFaulted && ++named_failures_ > kNamedFailures) return;
    std::string what = sformat("failed with status {}", end.status);
    if (end.out_of_memory) what = "ran out of GPU memory even when alone";
    if (end.outcome == Outcome::kTimedOut)
      what = "passed its time of " + duration_text(attempt.time_limit.value_or(0));
    if (end.outcome == Outcome::kFaulted) what = "is the culprit: it faults the MPS server even when alone";
    console_.say("warning", sformat("{} {}; see {}", journal_.name_of(attempt.task), what, task.log.path()));
  }

  bool show_output() {
    TaggedOutput::Running logs;
    for (auto& [number, task] : running_) logs.emplace_back(journal_.state(number).id, &task.log);
    return output_.show(logs, [this, until = now() + kTickSeconds / 2] { return now() < until; });
  }

  /// Waits for a pager as any program would, but not past a signal or the time limit.
  void show_the_rest() {
    for (double last_taken = now(); options_.tag;) {
      if (show_output()) last_taken = now();
      if (output_.has_shown_all()) return;
      for (const os::Signal& signal : machine_.supervisor.wait(0).signals) on_signal(signal);
      ending_.stopped = ending_.stopped || now() >= deadline_;
      if (ending_.stopped && now() - last_taken > 1) return;
    }
  }

  void review() {
    if (const auto left = machine_.reserved_seconds_left())
      dispatcher_.move_deadline(deadline_ = std::min(fixed_deadline_, now() + *left));
    // A change of cards waits for the quarantine, which counts on them.
    if (ending_.stopped || recovery_.has_work()) return;
    std::vector<pid_t> firsts;
    for (const auto& [number, task] : running_) firsts.push_back(engine_.attempts().at(number).pid);
    const bool may_get_more = is_fed_elsewhere_ || engine_.attempts().contains(kScript);
    const bool none_waits = !ending_.reason.empty() ||
                            (!queue_.has_more() && queue_.running_elsewhere().empty() && !may_get_more);
    std::map<pid_t, int> memories = cards_.review(workload_, none_waits, firsts);
    for (auto& [number, task] : running_)
      task.peak_mib = std::max(task.peak_mib, memories[engine_.attempts().at(number).pid]);
    note_findings();
  }

  void note_findings() {
    ending_.findings = cards_.findings();
    if (const std::string text = sharing_text(ending_.findings);
        !text.empty() && text != std::exchange(recorded_sharing_, text)) {
      const Journal::Turn turn(journal_);
      journal_.record_sharing(machine_.host, text);
    }
  }

  void look_at_intake(bool is_last) {
    const int known = journal_.tasks().size();
    for (const std::string& note : intake_.look(is_last)) console_.say("note", note);
    if (journal_.tasks().size() == known) return;
    Workload grown = workload_;
    for (int task = known; task < journal_.tasks().size(); ++task) grown.add(journal_.tasks().needs(task));
    cards_.review(workload_ = grown, false, {});
    take_up_tasks(known);
  }

  /// Whoever added a task that can never start may be waiting for its end.
  void take_up_tasks(int first) {
    for (int task = first; task < journal_.tasks().size(); ++task) {
      if (!journal_.tasks().added(task) || company_ != Company::kNone ||
          is_final(journal_.state(task).outcome))
        continue;
      const std::string why = dispatcher_.misfit(task, cards_.capacity(progress()));
      if (why.empty()) continue;
      {
        const Journal::Turn turn(journal_);
        journal_.record_start(task, {machine_.host, ""});
      }
      fail_unstarted(task, TaskLog(journal_.log_path(task), false).take_descriptor(), why);
    }
  }

  /// For what other processes have written: tasks, orders and the ends of their tasks.
  void visit_journal() {
    visit_seconds_ = std::min(visit_seconds_ * 1.5, kLongestVisitSeconds);
    company_ == Company::kNone ? journal_.catch_up() : void(Journal::Turn(journal_));
    look_at_intake(false);
    for (const int task : journal_.take_promotions()) queue_.promote(task);
    for (const auto& [task, one] : running_) {
      if (journal_.is_to_be_cancelled(task) && !engine_.attempts().at(task).verdict)
        engine_.stop(task, Outcome::kCancelled, Step::kWarn,
                     exec::warning_seconds(now() - engine_.attempts().at(task).started));
    }
    if (is_fed_elsewhere_) is_fed_elsewhere_ = journal_.locks().is_claimed(JournalLocks::kScript);
    if (!ending_.reason.empty() && company_ == Company::kPeers) peers_are_running_ = find_running_peer();
    if (!ending_.reason.empty() || !queue_.front().empty() || queue_.revisit() == 0 ||
        company_ != Company::kNone || std::exchange(named_orphans_, true))
      return;
    console_.say("warning", sformat("{} is still running from a batch that was killed, and will run again "
                                    "when it has ended; end it to go on sooner",
                                    journal_.name_of(queue_.running_elsewhere().front())));
  }

  [[nodiscard]] bool find_running_peer() const {
    return std::ranges::any_of(journal_.running(), [&](int task) {
      return journal_.locks().is_claimed(journal_.tasks().key(task));
    });
  }

  Journal& journal_;
  Intake& intake_;
  const Machine& machine_;
  Cards& cards_;
  const BatchOptions& options_;
  Company company_;
  const Console& console_;
  engine::Engine engine_{machine_.supervisor, machine_.clock};
  double fixed_deadline_ = deadline_of(machine_, options_);
  double deadline_ = std::min(fixed_deadline_, now() + machine_.reserved_seconds_left().value_or(HUGE_VAL));
  Workload workload_ = workload_of(journal_);
  Dispatcher dispatcher_{journal_, options_, cards_.has_gpus(), now(), deadline_};
  TaskQueue& queue_ = dispatcher_.queue();
  RunningTasks running_;
  Recovery recovery_{engine_, running_, cards_, dispatcher_, console_.say};
  TaggedOutput output_{console_};
  std::vector<Signalled> signalled_;
  double next_tick_ = now() + kTickSeconds;
  double visit_seconds_ = kShortestVisitSeconds;
  double next_visit_ = next_tick_;
  double next_review_ = now() + kReviewSeconds;
  double next_fault_check_ = now() + kFaultCheckSeconds;
  int earlier_failures_ = journal_.failures() - journal_.count(Outcome::kCancelled);
  int named_failures_ = 0;
  int warning_status_ = 0;
  std::string recorded_sharing_;
  bool is_fed_elsewhere_ = false;  ///< by another copy's script
  bool peers_are_running_ = true;
  bool named_orphans_ = false;
  bool said_lingering_ = false;
  Ending ending_;
};

}  // namespace

Workload workload_of(const Journal& journal) {
  Workload workload = journal.tasks().is_script() ? Workload::unknown() : Workload();
  for (int task = 0; task < journal.tasks().size(); ++task) {
    if (!is_final(journal.state(task).outcome)) workload.add(journal.tasks().needs(task));
  }
  return workload;
}

Ending run_tasks(Journal& journal, Intake& intake, const Machine& machine, const BatchOptions& options,
                 Company company, const Console& console) {
  return Runner(journal, intake, machine, options, company, console).run();
}

}  // namespace gpuseat::batch
