#include "search/line.h"

namespace gpuseat::search {

Ints behind_in_line(const TaskReadings& readings) {
  Ints behind;
  int opening = 0;
  int yet_to_come = 0;
  for (const TaskReading& reading : readings) {
    // One that has not come yet may do so with all the others, before the next step.
    const int ahead = opening + (reading.is_opening ? 0 : yet_to_come);
    if (!reading.has_context && !reading.is_stopping && ahead >= kOpeningAtOnce)
      behind.push_back(reading.task);
    opening += reading.is_opening ? 1 : 0;
    yet_to_come += reading.is_opening || reading.has_context ? 0 : 1;
  }
  return behind;
}

}  // namespace gpuseat::search
