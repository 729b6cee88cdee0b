#pragma once

#include "placement/plan.h"

namespace gpuseat::placement {

/// Applies --gpus and --exclude-gpus to the job's GPUs. Throws if GPUs were asked for and none is left.
void select_gpus(const Node& node, const GpuOptions& options, GpuAllocation& gpus, Remarks& remarks);

/// The GPUs of each entry of --map-gpu, as positions in Node::gpus. Nothing for an entry that leaves the
/// choice.
std::vector<std::optional<Ints>> mapped_gpus(const Node& node, const GpuOptions& options,
                                             const GpuAllocation& gpus);

}  // namespace gpuseat::placement
