#include "tune/trial.h"

#include <fcntl.h>

#include "launch/seat.h"
#include "os/files.h"

namespace gpuseat::tune {

/// The processes of one trial, from the first start to the last end.
class TrialRunner::Trees {
 public:
  explicit Trees(TrialRunner& runner) : runner_(runner) {}

  void start(exec::Program program, const std::string& log, int seat) {
    const os::Descriptor output = os::Descriptor::open(log, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (!output) {
      const std::string reason = errno_text(errno);
      throw Error(sformat("cannot write {}: {}", quoted(log), reason),
                  "free some space, or name another place with --workdir");
    }
    program.output = output.get();
    running_[runner_.supervisor_->start(program)] = {length(trial_.runs), seat};
    trial_.runs.push_back({program.directory, log, clock_.seconds()});
  }

  Trial finish(double most_seconds, const std::function<void(int seat, double now)>& on_free = {}) {
    while (!running_.empty()) {
      const exec::Events events = runner_.supervisor_->wait(0.1);
      const double now = clock_.seconds();
      for (const os::Signal& signal : events.signals) trial_.signal = signal.number;
      for (const exec::Event& event : events.trees) {
        if (event.kind != exec::Event::kEnded) continue;
        const int status = event.status;
        const auto [number, seat] = running_.extract(event.tree).mapped();
        trial_.seconds = trial_.runs[number].ended = now;
        trial_.runs[number].status = status;
        if (status != 0 && !is_over()) trial_.failed = trial_.runs[number];
        if (on_free && !is_over()) on_free(seat, now);
      }
      if (now > most_seconds && !running_.empty() && !is_over()) trial_.timed_out = true;
      if (is_over() && !std::exchange(stopped_, true)) stop_all();
      if (events.trees.empty() && trial_.runs.size() == running_.size()) note_memory();
    }
    return std::move(trial_);
  }

 private:
  [[nodiscard]] bool is_over() const { return trial_.failed || trial_.timed_out || trial_.signal != 0; }

  void stop_all() {
    for (const auto& entry : running_) runner_.supervisor_->stop(entry.first, exec::Step::kAsk, 0);
  }

  void note_memory() {
    if (length(running_) <= runner_.pool_.card_count())
      trial_.task_mib = std::max(trial_.task_mib, runner_.pool_.memory_per_task());
  }

  TrialRunner& runner_;
  os::Stopwatch clock_;
  std::map<exec::TreeId, std::pair<int, int>> running_;  ///< the run's number, and its seat
  Trial trial_;
  bool stopped_ = false;
};

Trial TrialRunner::run_copies(const std::string& name, const Strings& command, double refill_seconds,
                              double most_seconds) {
  const int seats = pool_.size();
  const std::string meeting = workspace_.path(name + "/meeting");
  int made = 0;
  const auto assign = [&](int seat) {
    exec::Program program = launch::program_in_seat(pool_.launch(), seat, command);
    program.directory = workspace_.prepare(sformat("{}/{}", name, ++made));
    program.env.apply({{"GPUSEAT_TASK_ID", std::to_string(made)}, {"PWD", program.directory}});
    if (refill_seconds == 0)
      program.env.apply({{"GPUSEAT_MEETING_DIR", meeting}, {"GPUSEAT_MEETING_SIZE", std::to_string(seats)}});
    return program;
  };
  std::vector<exec::Program> first_wave;
  for (int seat = 0; seat < seats; ++seat) first_wave.push_back(assign(seat));
  os::make_directories(meeting);

  Trees trees(*this);
  const auto start = [&](const exec::Program& program, int seat) {
    trees.start(program, program.directory + ".log", seat);
  };
  for (int seat = 0; seat < seats; ++seat) start(first_wave[seat], seat);
  return trees.finish(most_seconds, [&](int seat, double now) {
    if (now < refill_seconds) start(assign(seat), seat);
  });
}

Trial TrialRunner::run_job(const std::string& name, const Strings& command, double most_seconds) {
  exec::Program program{command, pool_.launch().env, {}, workspace_.prepare(name + "/1")};
  program.env.set("PWD", program.directory);
  Trees trees(*this);
  trees.start(program, program.directory + ".log", 0);
  return trees.finish(most_seconds);
}

Trial TrialRunner::run_check(const std::string& command, const Run& checked, const Run& reference,
                             double most_seconds) {
  exec::Program program{{"/bin/sh", "-c", "exec 2>\"$GPUSEAT_LOG.check-errors\"\n" + command},
                        pool_.launch().env,
                        {},
                        checked.directory};
  program.env.apply({{"PWD", checked.directory},
                     {"GPUSEAT_LOG", checked.log},
                     {"GPUSEAT_REFERENCE_DIR", reference.directory},
                     {"GPUSEAT_REFERENCE_LOG", reference.log}});
  Trees trees(*this);
  trees.start(program, checked.log + ".check", 0);
  return trees.finish(most_seconds);
}

}  // namespace gpuseat::tune
