#pragma once

#include "base/lists.h"

/// Moves other processes' GPU state to host memory and back, with the driver's cuCheckpointProcess calls.
/// These start CUDA in the caller, so a short-lived process makes them.
namespace gpuseat::gpu {

/// Returns those that use CUDA, whose calls to it now block. If it throws, all run on as before.
Ints move_to_host(const Ints& pids);
/// If it throws, all are left in host memory.
void move_to_gpu(const Ints& pids);

}  // namespace gpuseat::gpu
