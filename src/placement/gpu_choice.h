#pragma once

#include <optional>
#include <vector>

#include "topology/node.h"

namespace gpuseat::placement {

/// Each rank's GPUs, as positions in Node::gpus.
using GpuSets = std::vector<Ints>;

struct GpuRequest {
  int ranks = 1;
  Ints gpus;                    ///< not empty
  std::optional<int> per_rank;  ///< from 1 to the number of GPUs
  std::optional<int> cores_per_rank;
};

/// Spreads the ranks evenly over the GPUs. Where there is a choice, as many ranks and then as many cores
/// as possible will be near, when `cpus` are divided.
GpuSets spread_over_gpus(const Node& node, const GpuRequest& request, const IdSet& cpus);

/// Likewise for ranks whose cores are fixed: each gets the nearest GPU that balance allows.
GpuSets nearest_gpus(const Node& node, const GpuRequest& request, const std::vector<IdSet>& rank_cpus);

}  // namespace gpuseat::placement
