#include "tune/trial.h"

#include <fcntl.h>

#include "engine/card_watch.h"
#include "launch/seat.h"
#include "os/files.h"
#include "os/memory.h"

namespace gpuseat::tune {
namespace {

/// The newest copies are paused first, so each core gets one before any gets a second.
Ints spread_over_cores(const Plan& plan) {
  Ints earlier;
  for (auto seat = plan.seats.begin(); seat != plan.seats.end(); ++seat) {
    earlier.push_back(static_cast<int>(std::count_if(
        plan.seats.begin(), seat, [&](const Seat& other) { return other.cpus.intersects(seat->cpus); })));
  }
  Ints order = first_numbers(length(plan.seats));
  std::stable_sort(order.begin(), order.end(),
                   [&](int one, int other) { return earlier[one] < earlier[other]; });
  return order;
}

}  // namespace

/// The processes of one trial, from the first start to the last end.
class TrialRunner::Trees {
 public:
  explicit Trees(TrialRunner& runner, Watcher watcher = {}) : runner_(runner), watcher_(std::move(watcher)) {}

  void start(exec::Program program, const std::string& log, int seat) {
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
    exec::TreeId tree = 0;
    runner_.confinement_.apply_to([&] { tree = runner_.supervisor_->start(program); });
    running_[tree] = {length(trial_.runs), seat};
    pauser_.add(tree, engine::SeatPool::card_of(runner_.pool_.plan().seats[seat]), true, clock_.seconds());
    trial_.runs.push_back({program.directory, log, clock_.seconds()});
  }

  Trial finish(double most_seconds, const std::function<void(int seat, double now)>& on_free = {}) {
    while (!running_.empty()) {
      const exec::Events events = runner_.supervisor_->wait(0.1);
      const double now = clock_.seconds();
      for (const os::Signal& signal : events.signals) trial_.signal = signal.number;
      for (const exec::Event& event : events.trees) {
        if (event.kind == exec::Event::kStarted) running_.at(event.tree).pid = event.pid;
        if (event.kind != exec::Event::kEnded) continue;
        pauser_.remove(event.tree);
        const int status = event.status;
        const auto [number, seat, pid] = running_.extract(event.tree).mapped();
        trial_.seconds = trial_.runs[number].ended = now;
        trial_.runs[number].status = status;
        if (status != 0 && !is_over()) trial_.failed = trial_.runs[number];
        if (on_free && !is_over()) on_free(seat, now);
      }
      if (now > most_seconds && !running_.empty() && !is_over()) trial_.timed_out = true;
      if (watcher_ && !running_.empty() && !is_over() && now >= next_reading_) read_cards(now);
      if (is_over() && !std::exchange(stopped_, true)) stop_all();
      if (events.trees.empty() && trial_.runs.size() == running_.size()) note_memory();
    }
    return std::move(trial_);
  }

 private:
  struct Copy {
    int run = 0;
    int seat = 0;
    pid_t pid = 0;
  };

  [[nodiscard]] bool is_over() const {
    return trial_.failed || trial_.timed_out || trial_.dismissed || trial_.signal != 0;
  }

  void stop_all() {
    for (const auto& entry : running_) runner_.supervisor_->stop(entry.first, exec::Step::kAsk, 0);
  }

  void note_memory() {
    if (running_.empty() || length(running_) > runner_.pool_.card_count()) return;
    trial_.task_mib = std::max(trial_.task_mib, runner_.pool_.memory_per_task());
    trial_.task_host_mib =
        std::max(trial_.task_host_mib, (host_mib_at_start_ - os::available_memory_mib()) / length(running_));
  }

  void read_cards(double now) {
    next_reading_ = now + 0.2;
    if (!watch_) watch_.emplace(runner_.pool_.plan().node, runner_.pool_.cards(), true);
    std::vector<pid_t> firsts;
    for (const auto& [tree, copy] : running_) firsts.push_back(copy.pid);
    auto uses = watch_->read(firsts);
    for (const auto& [tree, copy] : running_) pauser_.saw(tree, uses[copy.pid].pids, uses[copy.pid].mib, now);
    const auto count = watcher_(glance(*watch_, now));
    trial_.dismissed = !count;
    for (const auto& [tree, paused] :
         pauser_.balance([&](int) { return autopilot::Quota{count.value_or(kMostRanks)}; }, now))
      runner_.supervisor_->set_paused(tree, paused);
  }

  [[nodiscard]] Glance glance(const engine::CardWatch& watch, double now) const {
    const Ints& cards = runner_.pool_.cards();
    Glance all{now, pauser_.census(cards.front(), now)};
    autopilot::Activity mean{};
    for (const int card : cards) {
      const autopilot::Census census = pauser_.census(card, now);
      const gpu::Reading* reading = watch.own_reading(card);
      const auto activity = reading == nullptr ? std::nullopt : autopilot::activity_of(*reading);
      if (!activity || census.working != all.census.working) return all;
      all.census.set_up.take_in(census.set_up);
      for (std::size_t counter = 0; counter < mean.size(); ++counter)
        mean.at(counter) += activity->at(counter) / length(cards);
    }
    all.activity = mean;
    return all;
  }

  TrialRunner& runner_;
  os::Stopwatch clock_;
  Watcher watcher_;
  double host_mib_at_start_ = os::available_memory_mib();
  std::map<exec::TreeId, Copy> running_;
  autopilot::Pauser pauser_;
  std::optional<engine::CardWatch> watch_;
  double next_reading_ = 0;
  Trial trial_;
  bool stopped_ = false;
};

Trial TrialRunner::run_copies(const std::string& name, const Strings& command, double refill_seconds,
                              double most_seconds, const Watcher& watcher) {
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

  Trees trees(*this, watcher);
  const auto start = [&](const exec::Program& program, int seat) {
    trees.start(program, program.directory + ".log", seat);
  };
  for (const int seat : spread_over_cores(pool_.plan())) start(first_wave[seat], seat);
  return trees.finish(most_seconds, [&](int seat, double now) {
    if (now < refill_seconds) start(assign(seat), seat);
  });
}

Trial TrialRunner::run_job(const std::string& name, const Strings& command, double most_seconds) {
  exec::Program program{command, pool_.launch().env, {}, workspace_.prepare(name + "/1")};
  program.env.set("PWD", program.directory);
  rank::leave_launch(program.env);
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
  rank::leave_launch(program.env);
  program.env.apply({{"PWD", checked.directory},
                     {"GPUSEAT_LOG", checked.log},
                     {"GPUSEAT_REFERENCE_DIR", reference.directory},
                     {"GPUSEAT_REFERENCE_LOG", reference.log}});
  Trees trees(*this);
  trees.start(program, checked.log + ".check", 0);
  return trees.finish(most_seconds);
}

}  // namespace gpuseat::tune
