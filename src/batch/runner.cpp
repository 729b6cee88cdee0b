#include "batch/runner.h"

#include "base/error.h"
#include "batch/recovery.h"
#include "batch/task_program.h"

namespace gpuseat::batch {
namespace {

using exec::Step;
using exec::TreeId;

constexpr double kTickSeconds = 0.1;
constexpr double kReviewSeconds = 0.5;
constexpr double kMeasuringSeconds = 0.2;
constexpr double kFaultCheckSeconds = 5;
/// A scheduler signals the tasks and the batch in no set order.
constexpr double kSignalLagSeconds = 2;
constexpr int kNamedFailures = 20;

/// A task that a signal killed a moment ago.
struct Signalled {
  int task;
  Result result;
  double when;
};

double deadline_of(const Machine& machine, const BatchOptions& options) {
  const double left = machine.job_seconds_left.value_or(HUGE_VAL);
  // Enough to stop the tasks and write the journal before the scheduler's signal.
  return std::min(options.time_limit_seconds.value_or(HUGE_VAL),
                  machine.clock() + left - std::min(30.0, left / 20));
}

class Runner {
 public:
  Runner(Journal& journal, const Machine& machine, const BatchOptions& options, Company company,
         const Console& console)
      : journal_(journal),
        machine_(machine),
        slots_(machine.slots),
        options_(options),
        company_(company),
        console_(console) {}

  Ending run() {
    dispatcher_.name_misfits(slots_.room(), console_.say);
    for (attempt([&] { fill_slots(); }); !running_.empty() || more_to_come();
         attempt([&] { fill_slots(); })) {
      const exec::Events events = machine_.supervisor.wait(next_tick_ - now());
      for (const os::Signal& signal : events.signals) heed(signal.number);
      for (const exec::Event& event : events.trees) attempt([&] { handle(event); });
      if (now() >= next_tick_) attempt([&] { tick(); });
    }
    if (!dispatcher_.reason().empty()) start_no_more(dispatcher_.reason());
    ending_.seconds = now();
    ending_.slots = slots_.size();
    attempt([&] { note_choices(); });
    // A peer's last task may have ended since the journal was read.
    if (company_ != Company::kNone) attempt([&] { const Journal::Turn turn(journal_); });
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

  [[nodiscard]] bool more_to_come() const {
    if (!ending_.reason.empty())
      return company_ == Company::kPeers && !ending_.stopped && !failure_ && peers_are_running();
    return queue_.has_more() || recovery_.has_work() ||
           (company_ != Company::kOtherJobs && !queue_.running_elsewhere().empty());
  }

  [[nodiscard]] bool peers_are_running() const {
    for (int task = 0; journal_.count(Outcome::kRunning) > 0 && task < journal_.tasks().size(); ++task) {
      if (journal_.state(task).outcome == Outcome::kRunning && journal_.is_claimed(task)) return true;
    }
    return false;
  }

  [[nodiscard]] int waiting() const { return unfinished(journal_) - journal_.count(Outcome::kRunning); }
  [[nodiscard]] Progress progress() const {
    return {now(), running_.pauser(), ending_.reason.empty() ? waiting() : 0,
            running_.are_short_of_time(journal_.durations().mean(), deadline_)};
  }

  void stop_all(const std::string& reason, Step first) {
    start_no_more(reason);
    ending_.stopped = true;
    running_.stop(running_.where([](const Running&) { return true; }), Outcome::kStopped, first);
  }

  void heed(int signal) {
    const bool is_warning = signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGURG;
    if (is_warning) {
      if (ending_.reason.empty())
        console_.say("note", "the scheduler warns of the job's end, so no more tasks are started");
      start_no_more("the scheduler's warning");
      warning_status_ = 128 + signal;
    } else {
      // Only a person's second Ctrl-C cuts the grace short: a guard or a scheduler may well ask twice.
      const bool insists = signal == SIGINT && std::exchange(ending_.interrupted, true);
      stop_all(sformat("signal {}", signal), insists ? Step::kKill : Step::kAsk);
    }
    attempt([&] {
      const Journal::Turn turn(journal_);
      for (Signalled& task : std::exchange(signalled_, {})) {
        task.result.outcome = Outcome::kStopped;
        if (now() - task.when < kSignalLagSeconds && (!is_warning || task.result.status == warning_status_))
          journal_.record_end(task.task, task.result);
      }
    });
  }

  bool may_start() {
    // Where tasks state their times, a short one may still fit.
    if (waiting() > 0 && !journal_.tasks().has_needs() && dispatcher_.is_out_of_time(now()))
      start_no_more("the time limit");
    if (options_.halt && journal_.failures() > earlier_failures_) start_no_more("--halt");
    return ending_.reason.empty();
  }

  void fill_slots() {
    if (recovery_.has_work())
      recovery_.tend([&](Slot slot, int suspect) { return start_in(std::move(slot), suspect, 0); });
    const auto choose = [&] {
      return queue_.has_more() && may_start()
                 ? dispatcher_.next(slots_.room(), running_.holdings(), recovery_.closed_cards(), now())
                 : std::nullopt;
    };
    while (auto choice = choose()) {
      const Slot slot = slots_.slot_for(std::move(choice->holding));
      if (recovery_.admits(slot)) start_in(slot, choice->task, waiting() - 1);
    }
    if (!running_.empty() || recovery_.has_work() || !queue_.has_more() || !ending_.reason.empty()) return;
    if (!queue_.front().empty()) {
      slots_.review(false, unfinished(journal_));
      if (!choose() && !queue_.front().empty()) start_no_more("GPUs or MPS servers that cannot be used");
    } else if (queue_.running_elsewhere().empty()) {
      start_no_more(dispatcher_.reason().empty() ? "a failure before a `wait` or a BARRIER CHECK"
                                                 : dispatcher_.reason());
    }
  }

  bool start_in(Slot slot, int task, int waiting) {
    std::optional<ClaimedTask> claimed;
    {
      const Journal::Turn turn(journal_);
      if (may_start()) claimed = queue_.take(task);
      if (!claimed) return false;
      journal_.record_start(task, {machine_.host, slot.gpus});
    }
    TaskLog log(journal_.log_path(task), journal_.state(task).attempts == 1);
    const os::Descriptor output = log.take_descriptor();
    exec::Program program =
        slots_.occupy(slot, task_command(journal_, task, options_), {now(), running_.pauser(), waiting},
                      running_.work_left_on(slot.card(), journal_.durations().mean()));
    program.output = output.get();
    program.claim = claimed->claim.get();
    prepare_task(journal_, task, options_, program);
    const Needs needs = dispatcher_.needs_of(task);
    running_.start(program, {std::move(*claimed), slot, std::move(log),
                             needs.seconds ? needs.seconds : options_.timeout_seconds});
    return true;
  }

  void handle(const exec::Event& event) {
    Running& task = running_.at(event.tree);
    // It may have saved its state and left.
    if (event.kind == exec::Event::kEnded && event.warned && !task.verdict) {
      task.verdict = Outcome::kStopped;
      start_no_more("a warning of the job's end");
    }
    if (event.kind == exec::Event::kEnded) return finish(event.tree, event.status);
    if (event.kind == exec::Event::kLingers) {
      if (!std::exchange(said_lingering_, true))
        console_.say("note", exec::lingering_text(journal_.name_of(task.claimed.task), event));
      return;
    }
    task.pid = event.pid;
    if (event.pid != 0) return;
    task.verdict = Outcome::kStopped;
    throw Error::relayed(event.text);
  }

  /// kStopped for a failure that is not the task's own.
  Result judge(Running& task, int status, double seconds) {
    Result result{
        task.verdict.value_or(Outcome::kDone), status, seconds, task.peak_mib, false, task.log.start()};
    if (task.verdict) return result;
    const int number = task.claimed.task;
    // Some schedulers send their warning to every process of the job.
    const bool blameless = status != 0 && (status == warning_status_ || slots_.drop_if_lost(task.slot) ||
                                           (task.lost_its_daemon && recovery_.excuse(number)));
    const auto [shortage, gave_up] =
        blameless || task.slot.card() < 0 ? Complaint() : task.log.complaint(output_files(number));
    const bool has_room =
        shortage != Shortage::kNone && slots_.make_room(task.slot, shortage, number, task.most_beside);
    // Alone, a program that complains and goes on does what it would without gpuseat.
    if (status == 0 && !has_room && !(gave_up && shortage == Shortage::kMemory)) return result;
    result.out_of_memory = shortage == Shortage::kMemory;
    task.needs_more_room = has_room || result.out_of_memory;
    result.outcome = blameless || has_room ? Outcome::kStopped : Outcome::kFailed;
    return result;
  }

  [[nodiscard]] Strings output_files(int task) const {
    Strings files = journal_.tasks().output_files(task);
    for (std::string& file : files) file = std::filesystem::path(journal_.directory_of(task)) / file;
    return files;
  }

  void finish(TreeId tree, int status) {
    if (status != 0 && !running_.at(tree).verdict && !ending_.stopped)
      attempt([&] { recovery_.check(running_.at(tree).slot.daemon); });
    auto [task, times] = running_.remove(tree);
    const int number = task.claimed.task;
    Result result = judge(task, status, times.awake);
    slots_.vacate(task.slot, result.outcome == Outcome::kDone);
    Outcome& outcome = result.outcome;
    const bool may_retry = outcome == Outcome::kFailed || outcome == Outcome::kTimedOut;
    if (may_retry && journal_.state(number).retries < options_.retries) outcome = Outcome::kRetry;
    {
      const Journal::Turn turn(journal_);
      journal_.record_end(number, result);
      journal_.release(number, task.claimed.claim);
    }
    if (is_final(outcome)) {
      ++ending_.ran;
      dispatcher_.task_ended();
    } else if (!recovery_.is_suspect(number)) {
      task.needs_more_room ? dispatcher_.give_more_room(number, task.most_beside, now())
                           : queue_.put_back(number);
    }
    if (outcome == Outcome::kFailed && status > 128) signalled_.push_back({number, result, now()});
    if (is_failure(outcome)) announce_failure(task, result);
    if (options_.tag) output_.add_ended(journal_.state(number).id, std::move(task.log));
    // A change of seats waits for the quarantine, which counts on them.
    if (!recovery_.has_work()) slots_.task_ended(task.slot, times, progress());
  }

  void announce_failure(const Running& task, const Result& result) {
    const Outcome outcome = result.outcome;
    if (outcome != Outcome::kFaulted && ++named_failures_ > kNamedFailures) return;
    std::string what = sformat("failed with status {}", result.status);
    if (result.out_of_memory) what = "ran out of GPU memory even when alone";
    if (outcome == Outcome::kTimedOut)
      what = "passed its time of " + duration_text(task.most_seconds.value_or(0));
    if (outcome == Outcome::kFaulted) what = "is the culprit: it faults the MPS server even when alone";
    console_.say("warning",
                 sformat("{} {}; see {}", journal_.name_of(task.claimed.task), what, task.log.path()));
  }

  bool show_output() {
    TaggedOutput::Running logs;
    for (auto& [tree, task] : running_) logs.emplace_back(journal_.state(task.claimed.task).id, &task.log);
    return output_.show(logs, [this, until = now() + kTickSeconds / 2] { return now() < until; });
  }

  /// Waits for a pager as any program would, but not past a signal or the time limit.
  void show_the_rest() {
    for (double last_taken = now(); options_.tag;) {
      if (show_output()) last_taken = now();
      if (output_.has_shown_all()) return;
      for (const os::Signal& signal : machine_.supervisor.wait(0).signals) heed(signal.number);
      ending_.stopped = ending_.stopped || now() >= deadline_;
      if (ending_.stopped && now() - last_taken > 1) return;
    }
  }

  void tick() {
    next_tick_ = now() + kTickSeconds;
    if (const auto left =
            is_due(next_limit_check_, kReviewSeconds) ? machine_.reserved_seconds_left() : std::nullopt)
      dispatcher_.move_deadline(deadline_ = std::min(fixed_deadline_, now() + *left));
    if (now() >= deadline_ && !ending_.stopped) stop_all("the time limit", Step::kAsk);
    for (auto& [tree, task] : running_) {
      // Warned only now: one that saved its state and left in time would pass for done.
      if (!task.verdict && task.most_seconds && running_.seconds_awake(tree) > *task.most_seconds)
        running_.stop({tree}, Outcome::kTimedOut, Step::kWarn, exec::warning_seconds(*task.most_seconds));
    }
    if (is_due(next_reading_, slots_.is_measuring() ? kMeasuringSeconds : kReviewSeconds)) read_cards();
    std::erase_if(signalled_, [&](const Signalled& task) { return now() - task.when > kSignalLagSeconds; });
    if (!ending_.stopped && is_due(next_fault_check_, kFaultCheckSeconds)) {
      for (const std::string& daemon : slots_.daemons()) recovery_.check(daemon);
    }
    const bool alone = company_ == Company::kNone;
    if ((!alone || !queue_.running_elsewhere().empty()) && is_due(next_visit_, alone ? kTickSeconds : 1))
      look_at_others();
    if (!ending_.stopped && !recovery_.has_work() && is_due(next_review_, kReviewSeconds))
      slots_.review(!ending_.reason.empty() || (!queue_.has_more() && queue_.running_elsewhere().empty()),
                    unfinished(journal_));
    console_.progress();
    if (options_.tag) show_output();
  }

  void read_cards() {
    running_.read_cards();
    if (!ending_.stopped && !recovery_.has_work()) slots_.steer(progress());
    note_choices();
  }

  void note_choices() {
    ending_.choices = slots_.choices();
    if (const std::string text = sharing_text(ending_.choices);
        !text.empty() && text != std::exchange(recorded_sharing_, text)) {
      const Journal::Turn turn(journal_);
      journal_.record_sharing(machine_.host, text);
    }
  }

  void look_at_others() {
    const Journal::Turn turn(journal_);
    if (!queue_.front().empty() || queue_.revisit() == 0 || company_ != Company::kNone ||
        std::exchange(named_orphans_, true))
      return;
    const int task = queue_.running_elsewhere().front();
    console_.say("warning", sformat("{} is still running from a batch that was killed, and will run again "
                                    "when it has ended; end it to go on sooner",
                                    journal_.name_of(task)));
  }

  Journal& journal_;
  const Machine& machine_;
  Slots& slots_;
  const BatchOptions& options_;
  Company company_;
  const Console& console_;
  double fixed_deadline_ = deadline_of(machine_, options_);
  double deadline_ = std::min(fixed_deadline_, now() + machine_.reserved_seconds_left().value_or(HUGE_VAL));
  Dispatcher dispatcher_{journal_, now(), deadline_};
  TaskQueue& queue_ = dispatcher_.queue();
  RunningTasks running_{machine_};
  Recovery recovery_{running_, slots_, dispatcher_, console_.say};
  TaggedOutput output_{console_};
  std::vector<Signalled> signalled_;
  double next_tick_ = now() + kTickSeconds;
  double next_visit_ = next_tick_;
  double next_review_ = now() + kReviewSeconds;
  double next_limit_check_ = next_review_;
  double next_reading_ = next_review_;
  double next_fault_check_ = now() + kFaultCheckSeconds;
  int earlier_failures_ = journal_.failures();
  int named_failures_ = 0;
  int warning_status_ = 0;
  std::string recorded_sharing_;
  bool named_orphans_ = false;
  bool said_lingering_ = false;
  std::optional<Error> failure_;
  Ending ending_;
};

}  // namespace

int unfinished(const Journal& journal) {
  return journal.tasks().size() - journal.count(Outcome::kDone) - journal.failures();
}

Ending run_tasks(Journal& journal, const Machine& machine, const BatchOptions& options, Company company,
                 const Console& console) {
  return Runner(journal, machine, options, company, console).run();
}

}  // namespace gpuseat::batch
