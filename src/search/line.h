#pragma once

#include "base/lists.h"
#include "search/reading.h"

namespace gpuseat::search {

/// Enough to keep the driver busy from one step to the next.
inline constexpr int kOpeningAtOnce = 4;

/// The tasks that are to wait before they open the card. The driver does that for one process at a time, a
/// little for each, so tasks that start together are all ready late, and equal ones then end together too.
/// In a line the first are soon at work, and the last is ready no later.
Ints behind_in_line(const TaskReadings& readings);

}  // namespace gpuseat::search
