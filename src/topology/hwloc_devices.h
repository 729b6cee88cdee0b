#pragma once

#include <hwloc.h>

#include "topology/node.h"

namespace gpuseat::topology {

IdSet to_set(hwloc_const_bitmap_t bitmap);

/// Adds the GPUs and the fabric's network cards, both in PCI order.
void read_devices(hwloc_topology_t topology, Node& node);

}  // namespace gpuseat::topology
