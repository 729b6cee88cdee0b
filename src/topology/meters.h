#pragma once

#include "gpu/telemetry.h"
#include "topology/node.h"

namespace gpuseat::topology {

/// One for each of these GPUs, whoever made it and whether or not its driver answers.
std::vector<std::unique_ptr<gpu::Meter>> meters_for(const Node& node, const Ints& gpus, gpu::Detail detail);

}  // namespace gpuseat::topology
