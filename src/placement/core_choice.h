#pragma once

#include <optional>
#include <vector>

#include "placement/gpu_choice.h"
#include "placement/near_flow.h"

namespace gpuseat::placement {

struct CoreBudget {
  int each = 1;
  Supply supply;
};

/// floor(cores / ranks) each, unless the user says how many; with more ranks than cores, they share evenly.
CoreBudget core_budget(int cores, int ranks, std::optional<int> cores_per_rank);

/// Each rank's cores as positions in `cores`, nearest first. What a rank gets depends on its GPUs and on its
/// turn among the ranks that have the same ones, but not on its number.
std::vector<Ints> divide_cores(const Node& node, const std::vector<Core>& cores, const GpuSets& gpus,
                               std::optional<int> cores_per_rank, bool near_only);

}  // namespace gpuseat::placement
