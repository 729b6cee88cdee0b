#pragma once

#include "gpu/telemetry.h"
#include "topology/node.h"

namespace gpuseat::monitor {

using gpu::Detail;

/// One for each of these GPUs, whoever made it and whether or not its driver answers.
std::vector<std::unique_ptr<gpu::Meter>> meters_for(const Node& node, const Ints& gpus, Detail detail);

/// How many parties take turns on a GPU: all of an MPS server's clients are one.
std::optional<double> turn_takers(const gpu::Values& values);

/// Seconds since 1970.
double wall_time();

}  // namespace gpuseat::monitor
