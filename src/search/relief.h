#pragma once

#include "base/lists.h"
#include "search/reading.h"

namespace gpuseat::search {

/// What to do about the calls that wait for room on a card.
struct Relief {
  Ints retry;
  Ints fail;  ///< they would not fit alone either
  /// To stop and run again later, since all that have memory wait for more.
  std::optional<int> evict;
};

/// `card_mib` is what a task would have alone.
Relief relieve(const TaskReadings& readings, std::optional<std::int64_t> card_mib, double now);

}  // namespace gpuseat::search
