#include "search/turns.h"

namespace gpuseat::search {
namespace {

/// It leaves room for late steps within the half second that the manual promises.
constexpr double kLongestWait = 0.35;
constexpr double kLongestTurn = 0.1;
/// A task that has not tried to launch for so long is not working on the GPU.
constexpr double kIdleSeconds = 0.6;

}  // namespace

std::vector<Turns::Step> Turns::see(const TaskReadings& readings, double now) {
  const double seconds = now - std::exchange(last_step_, now);
  std::map<int, Task> tasks;
  std::vector<Step> steps;
  for (const TaskReading& reading : readings) {
    const Task before = tasks_[reading.task];
    const bool has_tried = reading.launches > before.launches || reading.held_seconds > before.held_seconds;
    // One that has only tried the card, or is leaving it, would make more at once seem to cost nothing.
    const double active_at = reading.is_opening ? -HUGE_VAL : has_tried ? now : before.active_at;
    tasks[reading.task] = {reading.launches, reading.held_seconds, active_at};
    const auto place = std::ranges::find(order_, reading.task);
    if (now - active_at > kIdleSeconds || reading.is_stopping || reading.lack) {
      if (place != order_.end()) order_.erase(place);
    } else if (place == order_.end()) {
      order_.push_back(reading.task);
    } else {
      steps.push_back(
          {reading.task, reading.launches - before.launches, holds(held_, reading.task) ? 0 : seconds});
    }
  }
  tasks_ = std::move(tasks);
  std::erase_if(order_, [&](int task) { return !tasks_.contains(task); });
  return steps;
}

int Turns::fewest_awake() const {
  return std::max(divide_up(working(), 1 + static_cast<int>(kLongestWait / kStepSeconds)), 1);
}

double Turns::turn_seconds(int awake) const {
  const int turns_waited = std::max(divide_up(working(), awake) - 1, 1);
  return std::max(std::floor(std::min(kLongestTurn, kLongestWait / turns_waited) / kStepSeconds), 1.0) *
         kStepSeconds;
}

double Turns::round_seconds(int awake) const {
  return awake < working() ? turn_seconds(awake) * divide_up(working(), awake) : 0;
}

const Ints& Turns::deal(int awake, double now) {
  awake = std::min(std::max(awake, fewest_awake()), working());
  if (awake < working() && now - turn_began_ > turn_seconds(awake) - kStepSeconds / 2) {
    std::rotate(order_.begin(), order_.begin() + std::min(awake, working() - awake), order_.end());
    turn_began_ = now;
  }
  held_.assign(order_.begin() + awake, order_.end());
  return held_;
}

}  // namespace gpuseat::search
