#include "autopilot/pauser.h"

#include <cmath>

namespace gpuseat::autopilot {
namespace {

/// After its context, since one that was paused in the last steps of that could hold up all others.
constexpr double kEarliestPause = 0.5;

}  // namespace

Pauser::Times Pauser::Task::times_at(double now) const {
  return {times.awake + (paused ? 0 : now - updated), times.working + (works() ? now - updated : 0)};
}

bool Pauser::Task::is_pausable(double now) const {
  return works() && may_pause && set_up(now).age >= kEarliestPause;
}

void Pauser::Task::update(double now) {
  times = times_at(now);
  updated = now;
}

void Pauser::add(int task, int card, bool may_pause, double now) {
  tasks_.emplace(task, Task{card, may_pause, now});
}

void Pauser::saw(int task, const Ints& pids, int mib, double now) {
  Task& seen = tasks_.at(task);
  seen.update(now);
  // Another process begins from nothing.
  if (std::exchange(seen.pids, pids) != pids) seen.watch.saw(0, seen.times.working);
  seen.watch.saw(mib, seen.times.working);
  // They are likely ranks that wait for each other, or hold each other's GPU work up.
  seen.may_pause = seen.may_pause && pids.size() < 2;
}

/// `tasks` come oldest first.
void Pauser::balance_card(std::vector<Task*>& tasks, const Quota& quota, double now) {
  for (Task* task : tasks) {
    task->update(now);
    // It had begun another context since the reading before.
    task->paused = task->paused && task->watch.has_context();
  }
  // If they took the places of tasks that work, the card would stand idle.
  std::erase_if(tasks,
                [&](const Task* task) { return !task->paused && !quota.warm_up.is_over(task->set_up(now)); });
  const auto must_work = [&](const Task* task) { return task->works() && !task->is_pausable(now); };
  auto places = quota.most - std::ranges::count_if(tasks, must_work);
  for (Task* task : tasks) {
    if (task->paused || task->is_pausable(now)) task->paused = --places < 0;
  }
}

std::vector<std::pair<int, bool>> Pauser::balance(const std::function<Quota(int card)>& quota_of,
                                                  double now) {
  std::map<int, std::vector<Task*>> cards;
  Ints were_paused;
  for (auto& [number, task] : tasks_) {
    if (task.paused) were_paused.push_back(number);
    if (task.paused || task.works()) cards[task.card].push_back(&task);
  }
  for (auto& [card, tasks] : cards) balance_card(tasks, quota_of(card), now);
  std::vector<std::pair<int, bool>> changes;
  for (const auto& [number, task] : tasks_) {
    if (task.paused != holds(were_paused, number))
      changes.emplace(task.paused ? changes.begin() : changes.end(), number, task.paused);
  }
  return changes;
}

Census Pauser::census(int card, double now, const WarmUp& warm_up) const {
  Census census{.set_up = {HUGE_VAL, HUGE_VAL}};
  for (const auto& [number, task] : tasks_) {
    if (task.card != card) continue;
    ++census.started;
    if (!task.works()) continue;
    if (!warm_up.is_over(task.set_up(now))) {
      ++census.warming;
      continue;
    }
    ++census.working;
    census.pausable += task.is_pausable(now) ? 1 : 0;
    census.set_up.take_in(task.set_up(now));
  }
  return census;
}

Pauser::Times Pauser::times(int task, double now) const { return tasks_.at(task).times_at(now); }

}  // namespace gpuseat::autopilot
