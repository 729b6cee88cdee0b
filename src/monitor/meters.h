#pragma once

#include "launch/meters.h"
#include "os/descriptor.h"

namespace gpuseat::monitor {

using gpu::Detail;
using launch::meters_for;
using os::wall_time;

/// Below this, a GPU does no work.
inline constexpr double kLeastSmPercent = 0.05;

/// How many parties take turns on a GPU: all of an MPS server's clients are one.
std::optional<double> turn_takers(const gpu::Values& values);

}  // namespace gpuseat::monitor
