#include "tune/trial.h"

#include <fcntl.h>

#include "engine/meters.h"
#include "launch/environment.h"
#include "launch/seat.h"
#include "os/files.h"
#include "os/memory.h"
#include "search/turns.h"

namespace gpuseat::tune {

/// The processes of one trial, from the first start to the last end.
class TrialRunner::Runs : public engine::Source {
 public:
  /// For a seat. `refill_seconds` are those in which one that comes free gets another run.
  using Maker = std::function<exec::Program(int seat)>;

  Runs(TrialRunner& runner, int seats, Maker make, double refill_seconds = 0, Watcher watcher = {})
      : runner_(runner),
        make_(std::move(make)),
        refill_seconds_(refill_seconds),
        watcher_(std::move(watcher)) {
    // Their directories are filled before the clock starts.
    for (int seat = 0; seat < seats; ++seat) ready_.emplace_back(seat, make_(seat));
  }

  /// `log` is for all runs, if it is not to be beside each one's directory.
  Trial finish(double most_seconds, const std::string& log = "") {
    most_seconds_ = most_seconds;
    log_ = log;
    engine::Engine engine(*runner_.supervisor_, engine::steady_clock());
    engine_ = &engine;
    engine.run(*this);
    engine_ = nullptr;
    return std::move(trial_);
  }

  void start_tasks() override {
    for (auto& [seat, program] : std::exchange(ready_, {})) start(seat, std::move(program));
    if (is_over() && !std::exchange(has_stopped_, true)) on_error();
  }

  void on_signal(const os::Signal& signal) override { trial_.signal = signal.number; }

  void on_end(const engine::Attempt& attempt, const exec::Event& event) override {
    meters_.remove(attempt.task);
    Run& run = trial_.runs[attempt.task];
    trial_.seconds = run.ended = engine_->now();
    run.status = event.status;
    if (run.status != 0 && !is_over()) trial_.failed = run;
    if (!is_over() && run.ended < refill_seconds_)
      ready_.emplace_back(seats_[attempt.task], make_(seats_[attempt.task]));
  }

  double on_tick() override {
    constexpr double kMemorySeconds = 0.1;
    const double now = engine_->now();
    if (engine_->attempts().empty() || is_over()) return search::kStepSeconds;
    trial_.timed_out = now > most_seconds_;
    if (trial_.runs.size() == engine_->attempts().size() && now > memory_noted_ + kMemorySeconds)
      note_memory(now);
    if (!watcher_) return kMemorySeconds;
    const int card = engine::SeatPool::card_of(runner_.pool_.plan().seats.front());
    const auto held = watcher_(meters_.read(card, *engine_), now);
    trial_.dismissed = !held;
    meters_.hold(card, held.value_or(Ints()));
    return search::kStepSeconds;
  }

  void on_error() override { engine_->stop_all(exec::Step::kAsk); }

 private:
  [[nodiscard]] bool is_over() const {
    return trial_.failed || trial_.timed_out || trial_.dismissed || trial_.signal != 0;
  }

  void start(int seat, exec::Program program) {
    const std::string log = log_.empty() ? program.directory + ".log" : log_;
    const os::Descriptor output = os::Descriptor::open(log, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (!output) {
      const std::string reason = errno_text(errno);
      throw Error(sformat("cannot write {}: {}", quoted(log), reason),
                  "free some space, or name another place with --workdir");
    }
    program.output = output.get();
    program.env.set("TMPDIR", runner_.workspace_.temporary());
    // In a shell that the copy starts, `cd -` would lead back among the user's files.
    program.env.apply({{"OLDPWD", std::nullopt}});
    const int run = length(trial_.runs);
    const launch::Launch& launch = runner_.pool_.launch();
    if (watcher_)
      meters_.add(run, engine::SeatPool::card_of(launch.plan.seats[seat]), launch,
                  launch::needs_of(launch, program.command), program.env);
    runner_.confinement_.apply_to([&] { engine_->start(run, program); });
    seats_.push_back(seat);
    trial_.runs.push_back({program.directory, log, engine_->now()});
  }

  void note_memory(double now) {
    memory_noted_ = now;
    if (length(trial_.runs) > runner_.pool_.card_count()) return;
    trial_.task_mib = std::max(trial_.task_mib, runner_.pool_.memory_per_task());
    trial_.task_host_mib = std::max(trial_.task_host_mib,
                                    (host_mib_at_start_ - os::available_memory_mib()) / length(trial_.runs));
  }

  TrialRunner& runner_;
  Maker make_;
  double refill_seconds_;
  Watcher watcher_;
  double most_seconds_ = 0;
  std::string log_;
  engine::Engine* engine_ = nullptr;  ///< while it runs
  std::vector<std::pair<int, exec::Program>> ready_;
  Ints seats_;  ///< by run
  engine::TaskMeters meters_;
  double host_mib_at_start_ = os::available_memory_mib();
  double memory_noted_ = 0;
  Trial trial_;
  bool has_stopped_ = false;
};

Trial TrialRunner::run_copies(const std::string& name, const Strings& command, double refill_seconds,
                              double most_seconds, const Watcher& watcher) {
  const int seats = pool_.size();
  const std::string meeting = workspace_.path(name + "/meeting");
  int made = 0;
  const auto assign = [&](int seat) {
    exec::Program program = launch::program_in_seat(pool_.launch(), seat, command);
    if (pool_.has_gpus()) pool_.let_float(engine::SeatPool::card_of(pool_.plan().seats[seat]), program);
    program.directory = workspace_.prepare(sformat("{}/{}", name, ++made));
    program.env.apply({{"GPUSEAT_TASK_ID", std::to_string(made)}, {"PWD", program.directory}});
    if (refill_seconds == 0)
      program.env.apply({{"GPUSEAT_MEETING_DIR", meeting}, {"GPUSEAT_MEETING_SIZE", std::to_string(seats)}});
    return program;
  };
  Runs runs(*this, seats, assign, refill_seconds, watcher);
  os::make_directories(meeting);
  return runs.finish(most_seconds);
}

Trial TrialRunner::run_job(const std::string& name, const Strings& command, double most_seconds) {
  exec::Program program{command, pool_.launch().env, {}, workspace_.prepare(name + "/1")};
  program.env.set("PWD", program.directory);
  rank::leave_launch(program.env);
  return Runs(*this, 1, [&](int) { return program; }).finish(most_seconds);
}

Trial TrialRunner::run_check(const std::string& command, const Run& checked, const Run& reference,
                             double most_seconds) {
  exec::Program program{{"/bin/sh", "-c", "exec 2>\"$GPUSEAT_LOG.check-errors\"\n" + command},
                        pool_.launch().env,
                        {},
                        checked.directory};
  rank::leave_launch(program.env);
  program.env.apply({{"PWD", checked.directory},
                     {"GPUSEAT_LOG", checked.log},
                     {"GPUSEAT_REFERENCE_DIR", reference.directory},
                     {"GPUSEAT_REFERENCE_LOG", reference.log}});
  return Runs(*this, 1, [&](int) { return program; }).finish(most_seconds, checked.log + ".check");
}

}  // namespace gpuseat::tune
