#pragma once

#include <string>

#include "os/runtime_directory.h"

namespace gpuseat::rank {

/// Takes a local rank that no running process of `group` holds, for launchers that number none.
/// Ranks are given in turn, so that one that ends early does not pass its number to a late starter.
int claim_local_rank(const os::RuntimeDirectory& runtime, const std::string& group, int size);

}  // namespace gpuseat::rank
