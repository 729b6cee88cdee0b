#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// How a seat's program waits for its GPU. CUDA spins, which starves any other process on the same core.
namespace gpuseat::placement {

/// Why gpuseat's library, which sets the way of waiting, is kept out of this program; empty if it is not.
std::string sync_obstacle(const Plan& plan, const programs::Requirements& program, const Environment& env);

void add_sync(const Plan& plan, const Seat& seat, const programs::Requirements& program,
              const Environment& env, EnvironmentChanges& changes);

/// If --sync asks for what cannot be had.
Warnings sync_warnings(const Plan& plan, const Seat& seat, const programs::Requirements& program,
                       const Environment& env);

}  // namespace gpuseat::placement
