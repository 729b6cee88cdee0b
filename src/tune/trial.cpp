#include "tune/trial.h"

#include <fcntl.h>

#include "launch/environment.h"
#include "os/files.h"

namespace gpuseat::tune {

/// The processes of one trial, from the first start to the last end.
class Stage::Performance {
 public:
  explicit Performance(Stage& stage) : stage_(stage) {}

  void start(batch::Assignment assignment, const std::string& log, int seat) {
    const os::Descriptor output = os::Descriptor::open(log, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    if (!output) {
      const std::string reason = errno_text(errno);
      throw Error(sformat("cannot write {}: {}", quoted(log), reason),
                  "free some space, or name another place with --workdir");
    }
    assignment.output = output.get();
    running_[stage_.crew_.start(assignment)] = {length(trial_.runs), seat};
    trial_.runs.push_back({assignment.directory, log, clock_.seconds()});
  }

  Trial finish(double most_seconds, const std::function<void(int seat, double now)>& on_free = {}) {
    while (!running_.empty()) {
      const batch::Crew::Events events = stage_.crew_.wait(os::Deadline(os::Milliseconds(100)));
      const double now = clock_.seconds();
      for (const int signal : events.signals) trial_.signal = signal;
      for (const auto& [pid, status] : events.ended) {
        const auto [number, seat] = running_.extract(pid).mapped();
        trial_.seconds = trial_.runs[number].ended = now;
        trial_.runs[number].status = status;
        if (status != 0 && !is_over()) trial_.failed = trial_.runs[number];
        if (on_free && !is_over()) on_free(seat, now);
      }
      if (now > most_seconds && !running_.empty() && !is_over()) trial_.timed_out = true;
      if (is_over() && !std::exchange(stopped_, true)) stop_all();
      if (events.ended.empty() && trial_.runs.size() == running_.size()) note_memory();
    }
    return std::move(trial_);
  }

 private:
  [[nodiscard]] bool is_over() const { return trial_.failed || trial_.timed_out || trial_.signal != 0; }

  void stop_all() {
    Ints pids;
    for (const auto& entry : running_) pids.push_back(entry.first);
    stage_.crew_.stop(pids, os::Milliseconds(3000));
  }

  void note_memory() {
    if (length(running_) <= stage_.room_.cards())
      trial_.task_mib = std::max(trial_.task_mib, stage_.room_.memory_per_task());
  }

  Stage& stage_;
  os::Stopwatch clock_;
  std::map<pid_t, std::pair<int, int>> running_;  ///< the run's number, and its seat
  Trial trial_;
  bool stopped_ = false;
};

Trial Stage::run_copies(const std::string& name, const Strings& command, double refill_seconds,
                        double most_seconds) {
  const int seats = room_.size();
  const std::string meeting = workspace_.path(name + "/meeting");
  int made = 0;
  const auto assign = [&](int seat) {
    batch::Assignment assignment{command, launch::program_environment(room_.launch(), seat, command),
                                 workspace_.prepare(sformat("{}/{}", name, ++made)),
                                 &room_.plan().seats[seat]};
    assignment.env.apply({{"GPUSEAT_TASK_ID", std::to_string(made)}, {"PWD", assignment.directory}});
    if (refill_seconds == 0)
      assignment.env.apply(
          {{"GPUSEAT_MEETING_DIR", meeting}, {"GPUSEAT_MEETING_SIZE", std::to_string(seats)}});
    return assignment;
  };
  std::vector<batch::Assignment> first_wave;
  for (int seat = 0; seat < seats; ++seat) first_wave.push_back(assign(seat));
  os::make_directories(meeting);

  Performance performance(*this);
  const auto start = [&](const batch::Assignment& assignment, int seat) {
    performance.start(assignment, assignment.directory + ".log", seat);
  };
  for (int seat = 0; seat < seats; ++seat) start(first_wave[seat], seat);
  return performance.finish(most_seconds, [&](int seat, double now) {
    if (now < refill_seconds) start(assign(seat), seat);
  });
}

Trial Stage::run_job(const std::string& name, const Strings& command, double most_seconds) {
  batch::Assignment assignment{command, room_.launch().env, workspace_.prepare(name + "/1")};
  assignment.env.set("PWD", assignment.directory);
  Performance performance(*this);
  performance.start(assignment, assignment.directory + ".log", 0);
  return performance.finish(most_seconds);
}

Trial Stage::run_check(const std::string& command, const Run& checked, const Run& reference,
                       double most_seconds) {
  batch::Assignment assignment{{"/bin/sh", "-c", "exec 2>\"$GPUSEAT_LOG.check-errors\"\n" + command},
                               room_.launch().env,
                               checked.directory};
  assignment.env.apply({{"PWD", checked.directory},
                        {"GPUSEAT_LOG", checked.log},
                        {"GPUSEAT_REFERENCE_DIR", reference.directory},
                        {"GPUSEAT_REFERENCE_LOG", reference.log}});
  Performance performance(*this);
  performance.start(assignment, checked.log + ".check", 0);
  return performance.finish(most_seconds);
}

}  // namespace gpuseat::tune
