#pragma once

#include "launch/meters.h"

namespace gpuseat::monitor {

using gpu::Detail;
using launch::meters_for;

/// How many parties take turns on a GPU: all of an MPS server's clients are one.
std::optional<double> turn_takers(const gpu::Values& values);

/// Seconds since 1970.
double wall_time();

}  // namespace gpuseat::monitor
