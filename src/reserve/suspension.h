#pragma once

#include "base/environment.h"
#include "exec/tree.h"

namespace gpuseat::reserve {

inline constexpr const char* kCheckpointCommand = "--checkpoint";

/// Moves a tree's GPU state to host memory and stops it, or throws and leaves it running. Returns the
/// processes that had such state. `gpu_mib` is how much of that there is.
Ints suspend_tree(exec::Tree& tree, double gpu_mib, const Environment& env);
/// Lets it go on, or throws and leaves it suspended.
void resume_tree(exec::Tree& tree, const Ints& cuda_processes, const Environment& env);

/// What those two run in a process of its own. Returns what that is to print.
std::string run_checkpoint(const Strings& arguments);

}  // namespace gpuseat::reserve
