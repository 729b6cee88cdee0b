#include "engine/engine.h"

namespace gpuseat::engine {
namespace {

constexpr double kSecondsAfterFailedTick = 0.1;

}  // namespace

Clock steady_clock() {
  return [watch = os::Stopwatch()] { return watch.seconds(); };
}

void Engine::run(Source& source) {
  for (double next_tick = now();;) {
    if (now() >= next_tick) {
      next_tick = now() + kSecondsAfterFailedTick;
      guarded(source, [&, began = now()] { next_tick = began + source.on_tick(); });
    }
    if (!failure_) guarded(source, [&] { source.start_tasks(); });
    bool goes_on = !attempts_.empty();
    if (!goes_on && !failure_) guarded(source, [&] { goes_on = source.has_more(); });
    if (!goes_on) break;
    const exec::Events events = supervisor_.wait(std::min(next_tick, stop_overdue()) - now());
    for (const os::Signal& signal : events.signals) guarded(source, [&] { source.on_signal(signal); });
    for (const exec::Event& event : events.trees) guarded(source, [&] { handle(source, event); });
  }
  if (failure_) throw Error(*failure_);
}

void Engine::guarded(Source& source, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (!failure_) failure_ = error;
    source.on_error();
  }
}

void Engine::handle(Source& source, const exec::Event& event) {
  Attempt& attempt = attempts_.at(tasks_.at(event.tree));
  if (event.kind == exec::Event::kStarted) attempt.pid = event.pid;
  // It may have saved its state and left; or no process could be made, which is not its fault.
  if ((event.warned || (event.kind == exec::Event::kStarted && event.pid == 0)) && !attempt.verdict)
    attempt.verdict = Outcome::kStopped;
  if (event.kind != exec::Event::kEnded) return source.on_event(attempt, event);
  tasks_.erase(event.tree);
  source.on_end(attempts_.extract(attempt.task).mapped(), event);
}

double Engine::stop_overdue() {
  double next = HUGE_VAL;
  for (const auto& [task, attempt] : attempts_) {
    if (attempt.verdict || !attempt.time_limit) continue;
    const double end = attempt.started + *attempt.time_limit;
    // Warned only now: one that saved its state and left in time would pass for done.
    if (now() >= end)
      stop(task, Outcome::kTimedOut, exec::Step::kWarn, exec::warning_seconds(*attempt.time_limit));
    next = std::min(next, end);
  }
  return next;
}

void Engine::start(int task, const exec::Program& program, std::optional<double> time_limit) {
  const exec::TreeId tree = supervisor_.start(program);
  attempts_.emplace(task, Attempt{task, tree, now(), time_limit});
  tasks_.emplace(tree, task);
}

void Engine::stop(int task, Outcome verdict, exec::Step first, double warning_seconds) {
  Attempt& attempt = attempts_.at(task);
  attempt.verdict = attempt.verdict.value_or(verdict);
  supervisor_.stop(attempt.tree, first, warning_seconds);
}

void Engine::stop_all(exec::Step first) {
  for (const auto& [task, attempt] : attempts_) stop(task, Outcome::kStopped, first);
}

void Engine::extend_limit(int task, double seconds) {
  if (auto& limit = attempts_.at(task).time_limit) *limit += seconds;
}

}  // namespace gpuseat::engine
