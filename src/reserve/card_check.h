#pragma once

#include "base/text.h"
#include "gpu/telemetry.h"

namespace gpuseat::reserve {

/// Why a card that the ledger has free cannot be had, as in "in use without a reservation by ...", or empty
/// text. On a card that others hold parts of, processes are taken for theirs, and only the free memory
/// counts.
std::string obstacle_on(const gpu::Reading& reading, bool has_holders, std::int64_t wanted_mib,
                        const Strings& ignored_programs);

}  // namespace gpuseat::reserve
