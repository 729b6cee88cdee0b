#include "search/pacer.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpuseat::search {
namespace {

/// So that about the last ten tasks count.
constexpr double kWeightOfThePast = 0.9;
constexpr double kMostSpareForEach = 8;
constexpr double kAlike = 0.1;

}  // namespace

/// Equal tasks that take turns end together, and would leave the card idle while the next ones start.
void Pacer::see(const TaskReadings& readings, double now) {
  std::map<int, Task> tasks;
  for (const TaskReading& reading : readings) {
    const auto known = tasks_.extract(reading.task);
    if (reading.launches > 0)
      tasks[reading.task] = {known ? known.mapped().first_launch : now,
                             static_cast<double>(reading.launches)};
  }
  for (const auto& [number, gone] : std::exchange(tasks_, std::move(tasks)))
    are_alike_ = std::abs(std::exchange(last_launches_, gone.launches) / gone.launches - 1) < kAlike;
  about_to_end_ = 0;
  for (const auto& [number, task] : tasks_) {
    const double left = last_launches_ / task.launches - 1;
    const double worked = now - task.first_launch;
    if (are_alike_ && left > -kAlike && left < 1 && left * worked * ended_ < starting_) ++about_to_end_;
  }
}

void Pacer::task_ended(double seconds, double before_work) {
  ended_ = kWeightOfThePast * ended_ + 1;
  starting_ = kWeightOfThePast * starting_ + before_work;
  working_ = kWeightOfThePast * working_ + seconds - before_work;
}

int Pacer::to_start(int at_work, int unfinished, int wanted) const {
  const double spare_for_each = working_ > 0 ? std::min(starting_ / working_, kMostSpareForEach) : 0;
  const int spare = std::max(static_cast<int>(std::ceil(at_work * spare_for_each)), about_to_end_);
  const int started = std::max(at_work + spare, wanted);
  return 2 * unfinished <= 3 * started ? std::max(unfinished, at_work) : started;
}

}  // namespace gpuseat::search
