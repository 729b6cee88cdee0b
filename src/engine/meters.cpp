#include "engine/meters.h"

#include "placement/seat_sync.h"

namespace gpuseat::engine {

meter::Page* TaskMeters::add(int task, int card, const launch::Launch& launch,
                             const programs::Requirements& needs, Environment& env) {
  const Plan& plan = launch.plan;
  if (plan.node.gpus[card].vendor != Vendor::kNvidia || !placement::sync_obstacle(plan, needs, env).empty())
    return nullptr;
  Task& added = tasks_[task];
  added.card = card;
  added.serial = added_++;
  env.apply(added.page.environment(env, plan.options.runtime_parent));
  return &added.page;
}

TaskMeters::Times TaskMeters::remove(int task) {
  const auto removed = tasks_.extract(task);
  if (!removed) return {};
  const meter::PageReading reading = removed.mapped().page.read();
  return {reading.held_seconds, reading.first_launch
                                    ? std::optional(*reading.first_launch - removed.mapped().started)
                                    : std::nullopt};
}

search::TaskReadings TaskMeters::read(int card, double now) {
  const double page_now = meter::Page::now();
  const double offset = now - page_now;
  search::TaskReadings readings;
  for (auto& [number, task] : tasks_) {
    if (task.card != card) continue;
    const meter::PageReading reading = task.page.read();
    if (std::exchange(task.launches, reading.launches()) != reading.launches()) task.last_launch = page_now;
    search::TaskReading& added = readings.emplace_back(
        search::TaskReading{number, task.launches, reading.held_seconds, task.last_launch + offset,
                            reading.contexts > 0, reading.is_opening});
    for (const meter::Lack& lack : reading.waiting)
      added.lack = {(lack.bytes + lack.held_bytes) >> 20U, lack.since + offset};
  }
  std::ranges::sort(readings, {},
                    [&](const search::TaskReading& reading) { return tasks_.at(reading.task).serial; });
  return readings;
}

search::TaskReadings TaskMeters::read(int card, Engine& engine) {
  search::TaskReadings readings = read(card, engine.now());
  for (search::TaskReading& reading : readings) {
    reading.is_stopping = engine.attempts().at(reading.task).verdict.has_value();
    const double credited = std::exchange(tasks_.at(reading.task).held_seconds, reading.held_seconds);
    engine.extend_limit(reading.task, reading.held_seconds - credited);
  }
  return readings;
}

void TaskMeters::hold(int card, const Ints& tasks) {
  // First, so that never more are awake than were meant to be.
  for (const int task : tasks) page(task).hold();
  for (auto& [number, task] : tasks_) {
    if (task.card == card && !holds(tasks, number)) task.page.let_go();
  }
}

}  // namespace gpuseat::engine
