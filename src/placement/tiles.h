#pragma once

#include "placement/plan.h"

namespace gpuseat::placement {

/// Splits Intel cards into their tiles, where ranks outnumber the cards or --map-gpu names a tile.
void split_into_tiles(Node& node, const GpuOptions& options, Allocation& allocation, Remarks& remarks);

}  // namespace gpuseat::placement
