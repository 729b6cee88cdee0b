#pragma once

#include "base/lists.h"
#include "base/text.h"
#include "gpu/telemetry.h"

namespace gpuseat::reserve {

/// The processes on a card that make it busy: not a desktop's, an MPS server or one that the site ignores.
std::vector<gpu::Process> users_of(const gpu::Reading& reading, const Strings& ignored_programs);

/// What a request wants of a card that the ledger has room on, and what the ledger says is there.
struct CardWish {
  bool bears_outsiders = false;  ///< it is for a part, and the card takes several users
  std::int64_t mib = 0;          ///< of that part
  bool has_holders = false;
  std::int64_t held_mib = 0;
  Ints outsiders = {};  ///< that those holders found there
};

struct CardVerdict {
  std::string obstacle;  ///< as in "in use without a reservation by ...", or empty if the card can be had
  Ints outsiders = {};   ///< that the request would have beside it
};

/// On a card that others hold parts of, new processes are taken for theirs, and only the free memory counts.
/// Small, idle outsiders keep only their own memory from a part.
CardVerdict check_card(const gpu::Reading& reading, const CardWish& wish, const Strings& ignored_programs);

}  // namespace gpuseat::reserve
