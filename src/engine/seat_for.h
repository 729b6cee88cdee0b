#pragma once

#include "admit/admit.h"
#include "placement/plan.h"

/// From a grant to a seat, with no I/O. `whole` has one seat for each card, which goes by its first GPU.
/// Cores go by their positions in the node.
namespace gpuseat::engine {

/// Without MPS, which is the pool's to add.
Seat seat_for(const admit::Grant& grant, const Plan& whole);

/// Those with some of these CPUs, the nearest to the card first.
Ints nearest_cores(const Plan& whole, int card, const IdSet& cpus);

/// Where the plan's cards have been split into tiles, gives the seats of each card its tiles in turn.
void deal_tiles(Plan& plan);

}  // namespace gpuseat::engine
