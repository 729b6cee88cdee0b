#include "engine/meters.h"

#include "placement/seat_sync.h"

namespace gpuseat::engine {

meter::Page* TaskMeters::add(int task, int card, const launch::Launch& launch,
                             const programs::Requirements& needs, exec::Program& program) {
  const Plan& plan = launch.plan;
  if (plan.node.gpus[card].vendor != Vendor::kNvidia ||
      !placement::sync_obstacle(plan, needs, program.env).empty())
    return nullptr;
  Task& added = tasks_[task];
  added.card = card;
  program.env.apply(added.page.environment(program.env, plan.options.runtime_parent));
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

search::TaskReadings TaskMeters::read(int card, Engine& engine) {
  const double now = meter::Page::now();
  const double offset = engine.now() - now;
  search::TaskReadings readings;
  for (auto& [number, task] : tasks_) {
    if (task.card != card) continue;
    const meter::PageReading reading = task.page.read();
    if (std::exchange(task.launches, reading.launches()) != reading.launches()) task.last_launch = now;
    engine.extend_limit(number,
                        reading.held_seconds - std::exchange(task.held_seconds, reading.held_seconds));
    search::TaskReading& added = readings.emplace_back(
        search::TaskReading{number, task.launches, reading.held_seconds, task.last_launch + offset,
                            reading.contexts > 0, engine.attempts().at(number).verdict.has_value()});
    for (const meter::Lack& lack : reading.waiting)
      added.lack = {(lack.bytes + lack.held_bytes) >> 20U, lack.since + offset};
  }
  std::ranges::sort(readings, {}, [&](const search::TaskReading& reading) {
    return engine.attempts().at(reading.task).tree;
  });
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
