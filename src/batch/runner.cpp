#include "batch/runner.h"

#include "base/error.h"
#include "batch/crew.h"
#include "batch/quarantine.h"
#include "batch/task_log.h"
#include "batch/task_queue.h"
#include "launch/environment.h"
#include "os/files.h"
#include "placement/sharing.h"
#include "scheduler/time_left.h"

namespace gpuseat::batch {
namespace {

using os::Deadline;
using os::Milliseconds;

constexpr Milliseconds kTick{100};
constexpr Milliseconds kGrace{5000};
constexpr Milliseconds kFaultCheck{5000};
constexpr int kNamedFailures = 20;

int unfinished(const Journal& journal) {
  return journal.tasks().size() - journal.count(Outcome::kDone) - journal.failures();
}

struct Running {
  ClaimedTask claimed;
  Room::Sitting sitting;
  std::string daemon;
  TaskLog log;
  double started = 0;
  int mark = 0;
  /// Set once it is being stopped, after which its own status says nothing.
  std::optional<Outcome> verdict = {};
};

/// A task that a signal killed a moment ago. A scheduler signals the tasks and the batch in no set order.
struct Casualty {
  int task;
  int status;
  double seconds;
  double when;
};

class Runner {
 public:
  Runner(Journal& journal, Room& room, const Options& seating, const BatchOptions& options, bool peers,
         const Voice& voice)
      : journal_(journal),
        room_(room),
        options_(options),
        peers_(peers),
        voice_(voice),
        slots_(room, seating, options, unfinished(journal), voice.say) {
    for (const Daemon& daemon : room.plan().daemons) faults_.look(daemon);
    // Enough to stop the tasks and write the journal before the scheduler's signal.
    if (const auto left = scheduler::seconds_left(room.launch().env))
      deadline_ = clock_.seconds() + *left - std::min(30.0, *left / 20);
    if (options.time_limit_seconds)
      deadline_ = std::min(*options.time_limit_seconds, deadline_.value_or(*options.time_limit_seconds));
  }

  Ending run() {
    for (attempt([&] { fill_seats(); }); !running_.empty() || more_to_come();
         attempt([&] { fill_seats(); })) {
      const Crew::Events events = crew_.wait(next_tick_);
      for (const int signal : events.signals) heed(signal);
      for (const auto& event : events.ended) attempt([&] { finish(event.first, event.second); });
      if (next_tick_.passed()) attempt([&] { tick(); });
    }
    if (failure_) throw Error(*failure_);
    ending_.seconds = clock_.seconds();
    ending_.slots = room_.size();
    return ending_;
  }

 private:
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
    if (!ending_.reason.empty()) return peers_ && !stopping_ && !failure_ && peers_are_running();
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
  [[nodiscard]] double work_left_on(const Ints& gpus) const {
    const double usual = journal_.durations().mean();
    double left = 0;
    for (const auto& [pid, task] : running_) {
      if (task.sitting.gpus == gpus)
        left += usual > 0 ? std::max(1 - (clock_.seconds() - task.started) / usual, 0.25) : 1;
    }
    return left;
  }

  [[nodiscard]] std::string daemon_of(const Seat& seat) const {
    return seat.daemon < 0 ? "" : room_.plan().daemons[seat.daemon].directory;
  }
  [[nodiscard]] std::string name_of(int task) const {
    return sformat("task {} ({})", task + 1, quoted(journal_.tasks().shown(task)));
  }

  [[nodiscard]] Ints pids_where(const std::function<bool(const Running&)>& wanted) const {
    Ints pids;
    for (const auto& [pid, task] : running_) {
      if (wanted(task)) pids.push_back(pid);
    }
    return pids;
  }

  void stop(const Ints& pids, Outcome verdict, Milliseconds grace = kGrace) {
    for (const pid_t pid : pids) running_.at(pid).verdict = running_.at(pid).verdict.value_or(verdict);
    crew_.stop(pids, grace);
  }

  void stop_all(const std::string& reason) {
    start_no_more(reason);
    stop(pids_where([](const Running&) { return true; }), Outcome::kStopped,
         std::exchange(stopping_, true) ? Milliseconds(0) : kGrace);
  }

  void heed(int signal) {
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      if (ending_.reason.empty())
        voice_.say("note", "the scheduler warns of the job's end, so no more tasks are started");
      return start_no_more("the scheduler's warning");
    }
    stop_all(sformat("signal {}", signal));
    attempt([&] {
      const Journal::Turn turn(journal_);
      for (const Casualty& casualty : std::exchange(casualties_, {})) {
        if (clock_.seconds() - casualty.when < 2)
          journal_.record_end(casualty.task, Outcome::kStopped, casualty.status, casualty.seconds);
      }
    });
  }

  bool may_start() {
    const Sample& durations = journal_.durations();
    if (deadline_ && waiting() > 0 &&
        clock_.seconds() + durations.mean() + durations.deviation() >= *deadline_)
      start_no_more("the time limit");
    if (options_.halt && journal_.failures() > earlier_failures_) start_no_more("--halt");
    return ending_.reason.empty();
  }

  void fill_seats() {
    if (quarantine_.has_work()) tend_quarantine();
    const auto is_open = [&](const Seat& seat) { return quarantine_.is_open(daemon_of(seat)); };
    for (std::optional<int> seat;
         queue_.has_more() && ending_.reason.empty() && (seat = room_.free_seat(is_open));) {
      if (!start_in(*seat, std::nullopt)) break;
    }
    if (running_.empty() && !quarantine_.has_work() && !room_.free_seat(is_open))
      start_no_more("MPS servers that stay faulted");
  }

  /// The next task, or a suspect, which has the GPU to itself.
  bool start_in(int seat_number, std::optional<int> suspect) {
    const Seat& seat = room_.plan().seats[seat_number];
    std::optional<ClaimedTask> claimed;
    {
      const Journal::Turn turn(journal_);
      if (may_start()) claimed = suspect ? queue_.take(*suspect) : queue_.take();
      if (!claimed) return false;
      journal_.record_start(claimed->task, {room_.launch().host, room_.plan().node.gpu_labels(seat.gpus)});
    }
    const int task = claimed->task;
    const TaskList& tasks = journal_.tasks();
    const bool elsewhere = !options_.workdir.empty();
    TaskLog log(journal_.log_path(task, task + 1), journal_.state(task).attempts == 1);
    const os::Descriptor output = log.take_descriptor();
    Assignment assignment{tasks.command(task, elsewhere),
                          {},
                          tasks.expand(options_.workdir, task),
                          &seat,
                          output.get(),
                          claimed->claim.get()};
    // If this fails, so does the task, and its log says why.
    if (elsewhere) os::make_directories(assignment.directory);
    assignment.env =
        launch::program_environment(room_.launch(), seat_number, assignment.command,
                                    slots_.share_for(seat, suspect ? 0 : waiting(), work_left_on(seat.gpus)));
    assignment.env.set("GPUSEAT_TASK_ID", std::to_string(task + 1));
    if (tasks.has_inputs()) assignment.env.set("GPUSEAT_TASK_INPUT", tasks.expand("{}", task, elsewhere));
    const pid_t pid = crew_.start(assignment);
    running_.emplace(pid, Running{std::move(*claimed), room_.sit(seat_number), daemon_of(seat),
                                  std::move(log), clock_.seconds(), slots_.task_started()});
    return true;
  }

  void tend_quarantine() {
    for (const Daemon& daemon : room_.plan().daemons) {
      const std::string& name = daemon.directory;
      if (quarantine_.is_open(name) || quarantine_.is_lost(name)) continue;
      if (!pids_where([&](const Running& task) { return task.daemon == name; }).empty()) continue;
      if (quarantine_.awaits_server(name)) {
        for (const int task : quarantine_.server_renewed(name, faults_.renew(daemon))) queue_.put_back(task);
      }
      if (quarantine_.is_lost(name)) {
        voice_.say("warning", sformat("the MPS server at {} stays faulted, and gets no more tasks; `gpuseat "
                                      "mps status` lists its clients",
                                      name));
        continue;
      }
      const auto seat = room_.free_seat([&](const Seat& candidate) { return daemon_of(candidate) == name; });
      for (std::optional<int> suspect;
           (suspect = quarantine_.next_suspect(name)) && !start_in(seat.value(), suspect);)
        continue;
    }
  }

  void check_for_fault(const std::string& name) {
    const std::vector<Daemon>& daemons = room_.plan().daemons;
    const auto daemon = std::find_if(daemons.begin(), daemons.end(),
                                     [&](const Daemon& candidate) { return candidate.directory == name; });
    const auto fault = stopping_ || daemon == daemons.end() || quarantine_.awaits_server(name)
                           ? std::nullopt
                           : faults_.look(*daemon);
    if (!fault) return;
    const Ints victims =
        pids_where([&](const Running& task) { return task.daemon == name && !task.verdict; });
    const Ints accused = filtered(victims, [&](pid_t pid) { return holds(fault->accused, pid); });
    Ints suspects;
    for (const pid_t pid : accused.empty() ? victims : accused)
      suspects.push_back(running_.at(pid).claimed.task);
    const bool alone = victims.size() == 1;
    if (victims.size() > 1) {
      voice_.say(
          "warning",
          sformat("the MPS server of GPU {} faulted under {}; they will run again on a fresh one, {} alone",
                  room_.plan().node.gpu_labels(daemon->serves), counted(victims.size(), "task"),
                  counted(suspects.size(), "suspect")));
    }
    quarantine_.begin(name, alone ? Ints() : suspects);
    stop(victims, alone ? Outcome::kFaulted : Outcome::kStopped);
  }

  void finish(pid_t pid, int status) {
    if (status != 0 && !running_.at(pid).verdict) check_for_fault(running_.at(pid).daemon);
    Running task = std::move(running_.extract(pid).mapped());
    const int number = task.claimed.task;
    const double seconds = clock_.seconds() - task.started;
    room_.leave(task.sitting);

    Outcome outcome = task.verdict.value_or(status == 0 ? Outcome::kDone : Outcome::kFailed);
    if (outcome == Outcome::kFailed && task.log.mentions_out_of_memory() &&
        slots_.make_room(room_.tasks_on(task.sitting.gpus))) {
      outcome = Outcome::kStopped;
    }
    const bool may_retry = outcome == Outcome::kFailed || outcome == Outcome::kTimedOut;
    if (may_retry && journal_.state(number).retries < options_.retries) outcome = Outcome::kRetry;
    {
      const Journal::Turn turn(journal_);
      journal_.record_end(number, outcome, status, seconds);
      journal_.release(number, task.claimed.claim);
    }
    if (!is_final(outcome) && !quarantine_.is_suspect(number)) queue_.put_back(number);
    if (outcome == Outcome::kFailed && status > 128)
      casualties_.push_back({number, status, seconds, clock_.seconds()});
    ending_.ran += is_final(outcome) ? 1 : 0;
    show_output(task, true);
    if (is_failure(outcome)) announce_failure(task, outcome, status);
    // A change of seats waits for the quarantine, which counts on them.
    if (!quarantine_.has_work()) slots_.task_ended(task.mark, seconds, waiting());
  }

  void announce_failure(const Running& task, Outcome outcome, int status) {
    if (outcome != Outcome::kFaulted && ++named_failures_ > kNamedFailures) return;
    std::string what = sformat("failed with status {}", status);
    if (outcome == Outcome::kTimedOut) what = "passed its --timeout";
    if (outcome == Outcome::kFaulted) what = "is the culprit: it faults the MPS server even when alone";
    voice_.say("warning", sformat("{} {}; see {}", name_of(task.claimed.task), what, task.log.path()));
  }

  void show_output(Running& task, bool at_end) const {
    if (!options_.tag) return;
    const std::string tag = sformat("[{}] ", task.claimed.task + 1);
    for (std::string lines; !(lines = task.log.tagged_lines(tag, at_end)).empty();) {
      voice_.output(lines);
      if (!at_end) break;
    }
  }

  void tick() {
    next_tick_ = Deadline(kTick);
    const double now = clock_.seconds();
    if (deadline_ && now >= *deadline_ && !stopping_) stop_all("the time limit");
    if (const auto timeout = options_.timeout_seconds) {
      stop(pids_where([&](const Running& task) { return !task.verdict && now - task.started > *timeout; }),
           Outcome::kTimedOut);
    }
    std::erase_if(casualties_, [&](const Casualty& casualty) { return now - casualty.when > 2; });
    if (next_fault_check_.passed()) {
      for (const Daemon& daemon : room_.plan().daemons) check_for_fault(daemon.directory);
      next_fault_check_ = Deadline(kFaultCheck);
    }
    if (next_visit_.passed() && (peers_ || !queue_.running_elsewhere().empty())) look_at_others();
    for (auto& entry : running_) show_output(entry.second, false);
    voice_.progress();
  }

  void look_at_others() {
    next_visit_ = Deadline(Milliseconds(peers_ ? 1000 : 100));
    const Journal::Turn turn(journal_);
    if (queue_.has_more() || queue_.revisit() == 0 || peers_ || std::exchange(named_orphans_, true)) return;
    const int task = queue_.running_elsewhere().front();
    voice_.say("warning", sformat("{} is still running from a batch that was killed, and will run again when "
                                  "it has ended; end it to go on sooner",
                                  name_of(task)));
  }

  Journal& journal_;
  Room& room_;
  const BatchOptions& options_;
  bool peers_;
  const Voice& voice_;
  os::Stopwatch clock_;
  Slots slots_;
  Crew crew_{room_.launch()};
  TaskQueue queue_{journal_};
  FaultWatch faults_{room_.launch()};
  Quarantine quarantine_;
  std::map<pid_t, Running> running_;
  std::vector<Casualty> casualties_;
  std::optional<double> deadline_;
  Deadline next_tick_{kTick};
  Deadline next_visit_{kTick};
  Deadline next_fault_check_{kFaultCheck};
  int earlier_failures_ = journal_.failures();
  int named_failures_ = 0;
  bool named_orphans_ = false;
  bool stopping_ = false;
  std::optional<Error> failure_;
  Ending ending_;
};

}  // namespace

Ending run_tasks(Journal& journal, Room& room, const Options& seating, const BatchOptions& options,
                 bool peers, const Voice& voice) {
  return unfinished(journal) == 0 ? Ending() : Runner(journal, room, seating, options, peers, voice).run();
}

}  // namespace gpuseat::batch
