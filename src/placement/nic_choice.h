#pragma once

#include "placement/plan.h"

namespace gpuseat::placement {

/// Gives each seat the network card nearest to its GPU, or to its cores. Equally near cards are used in turn.
void choose_nics(const Node& node, std::vector<Seat>& seats);

}  // namespace gpuseat::placement
