#pragma once

#include "os/descriptor.h"
#include "topology/meters.h"

namespace gpuseat::monitor {

using gpu::Detail;
using os::wall_time;
using topology::meters_for;

/// Below this, a GPU does no work.
inline constexpr double kLeastSmPercent = 0.05;

/// How many parties take turns on a GPU: all of an MPS server's clients are one.
std::optional<double> turn_takers(const gpu::Values& values);

}  // namespace gpuseat::monitor
