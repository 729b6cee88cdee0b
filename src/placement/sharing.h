#pragma once

#include "base/environment.h"
#include "placement/plan.h"

namespace gpuseat::placement {

inline constexpr const char* kShareVariable = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
inline constexpr const char* kConnectionsVariable = "CUDA_DEVICE_MAX_CONNECTIONS";

/// Decides which seats attach to which MPS daemon, and with what share.
void plan_sharing(Plan& plan, const Environment& env);

/// Lets the seats of a daemon that could not be had time-slice their GPU.
void do_without(Seating& seating, int daemon);

/// How many ranks use each of the node's GPUs.
Ints ranks_per_gpu(const Plan& plan);

}  // namespace gpuseat::placement
