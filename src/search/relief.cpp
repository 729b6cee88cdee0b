#include "search/relief.h"

#include <cmath>

namespace gpuseat::search {
namespace {

/// In which each call has been tried again.
constexpr double kDeadlockSeconds = 1.5;
/// The oldest has the first go at memory that comes free.
constexpr double kHeadStartSeconds = 0.25;
/// A task that launches nothing for so long may be waiting for one that waits for memory.
constexpr double kStuckSeconds = 120;

}  // namespace

Relief relieve(const TaskReadings& readings, std::optional<std::int64_t> card_mib, double now) {
  Relief relief;
  const TaskReadings holders =
      filtered(readings, [](const TaskReading& reading) { return reading.has_context; });
  bool is_oldest = true;
  bool has_waiter = false;
  for (const TaskReading& reading : readings) {
    if (!reading.lack) continue;
    const bool is_alone = length(holders) == (reading.has_context ? 1 : 0);
    // The memory of a task that has just ended takes a moment to come free.
    if (reading.is_stopping || (card_mib && reading.lack->wanted_mib > *card_mib) ||
        (is_alone && now - reading.lack->since > kDeadlockSeconds)) {
      relief.fail.push_back(reading.task);
      continue;
    }
    has_waiter = true;
    if (std::exchange(is_oldest, false) || std::fmod(now, 2 * kHeadStartSeconds) < kHeadStartSeconds / 4)
      relief.retry.push_back(reading.task);
  }
  const auto is_stuck = [&](const TaskReading& reading) {
    if (reading.is_stopping || holds(relief.fail, reading.task)) return false;
    return reading.lack ? now - reading.lack->since > kDeadlockSeconds
                        : now - reading.last_launch > kStuckSeconds;
  };
  if (has_waiter && holders.size() > 1 && std::ranges::all_of(holders, is_stuck))
    relief.evict = holders.back().task;
  return relief;
}

}  // namespace gpuseat::search
