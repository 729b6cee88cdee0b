#include "batch/running_tasks.h"

namespace gpuseat::batch {

void RunningTasks::start(const exec::Program& program, Running task) {
  const int card = task.slot.card();
  const exec::TreeId started = machine_.supervisor.start(program);
  tasks_.emplace(started, std::move(task));
  pauser_.add(started, card, false, machine_.clock());
  if (card < 0) return;
  const Ints together = where([&](const Running& other) { return other.slot.card() == card; });
  for (const exec::TreeId tree : together)
    at(tree).most_beside = std::max(at(tree).most_beside, length(together) - 1);
}

std::pair<Running, autopilot::Pauser::Times> RunningTasks::remove(exec::TreeId tree) {
  std::pair ended{std::move(tasks_.extract(tree).mapped()), pauser_.times(tree, machine_.clock())};
  pauser_.remove(tree);
  return ended;
}

void RunningTasks::stop(const Ints& trees, Outcome verdict, exec::Step first, double warning_seconds) {
  for (const exec::TreeId tree : trees) {
    at(tree).verdict = at(tree).verdict.value_or(verdict);
    machine_.supervisor.stop(tree, first, warning_seconds);
  }
}

void RunningTasks::read_cards() {
  std::vector<pid_t> firsts;
  firsts.reserve(tasks_.size());
  for (const auto& [tree, task] : tasks_) firsts.push_back(task.pid);
  std::map<pid_t, engine::GpuUse> uses = machine_.slots.read_cards(firsts);
  for (auto& [tree, task] : tasks_) {
    task.peak_mib = std::max(task.peak_mib, uses[task.pid].mib);
    pauser_.saw(tree, uses[task.pid].pids, uses[task.pid].mib, machine_.clock());
  }
}

Ints RunningTasks::where(const std::function<bool(const Running&)>& wanted) const {
  Ints trees;
  for (const auto& [tree, task] : tasks_) {
    if (wanted(task)) trees.push_back(tree);
  }
  return trees;
}

Holdings RunningTasks::holdings() const {
  Holdings held;
  for (const auto& [tree, task] : tasks_) held.push_back(&task.slot.holding);
  return held;
}

double RunningTasks::seconds_awake(exec::TreeId tree) const {
  return pauser_.times(tree, machine_.clock()).awake;
}

double RunningTasks::work_left_on(int card, double usual_seconds) const {
  double left = 0;
  for (const auto& [tree, task] : tasks_) {
    // One that is overdue may go on for a while yet.
    if (task.slot.card() == card)
      left += usual_seconds > 0 ? std::max(1 - seconds_awake(tree) / usual_seconds, 0.25) : 1;
  }
  return left;
}

bool RunningTasks::are_short_of_time(double usual_seconds, double batch_seconds) const {
  // More tasks at once make each slower, by up to four times.
  return std::ranges::any_of(tasks_, [&](const auto& entry) {
    const double seconds = std::max(seconds_awake(entry.first), usual_seconds);
    return 4 * seconds > std::min(batch_seconds, entry.second.most_seconds.value_or(HUGE_VAL));
  });
}

}  // namespace gpuseat::batch
