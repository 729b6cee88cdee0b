#pragma once

#include <vector>

#include "placement/near_flow.h"
#include "topology/node.h"

/// How far apart cores and GPUs are. The numbers only serve to compare.
namespace gpuseat::placement {

/// The cores that have a CPU in `cpus`, each cut down to those CPUs.
std::vector<Core> cores_within(const Node& node, const IdSet& cpus);

/// The CPUs that are local to any of these GPUs; all of the node's if there are no GPUs.
IdSet near_cpus(const Node& node, const Ints& gpus);

/// For each core, 0 if it is among `near`, else a distance that grows with NUMA latency and across sockets.
Ints distances_to(const Node& node, const IdSet& near, const std::vector<Core>& cores);

/// Sets of GPUs that have the same near CPUs, with one row of distances for each such group.
struct Groups {
  Ints group_of;
  Distances distances;
};
Groups group_by_nearness(const Node& node, const std::vector<Ints>& gpu_sets, const std::vector<Core>& cores);

int gap_between(const Core& one, const Core& other);
int gap_between(const Node& node, const Gpu& one, const Gpu& other);

/// These GPUs in the order of their cores, and in PCI order among those with the same cores.
Ints in_order_of_cores(const Node& node, Ints gpus);

}  // namespace gpuseat::placement
