#pragma once

#include "placement/plan.h"

namespace gpuseat::placement {

/// Gives each seat the network card nearest to its GPU, or to its cores. Equally near cards are used in turn.
void choose_nics(const Node& node, std::vector<Seat>& seats);

/// Whether traffic between a network card and a GPU must cross from one's cores to the other's.
bool is_far(const Nic& nic, const Gpu& gpu);

/// Says so where a seat's card is far from its GPU: as a warning if UCX is kept to that card.
void remark_on_far_nics(Plan& plan);

}  // namespace gpuseat::placement
