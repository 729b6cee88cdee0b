#pragma once

#include "base/environment.h"
#include "topology/node.h"

/// What `gpuseat bench shares` found, in a small TOML file for each kind of GPU, driver and cuBLAS.
namespace gpuseat::launch {

/// Gives the node's GPUs the shares that all their records agree on, since a program may bring any cuBLAS.
/// A record that cannot be read becomes one of the node's warnings.
void apply_share_records(Node& node, const Environment& env);

/// Returns its path.
std::string save_share_record(const Gpu& gpu, const std::string& driver, const std::string& cublas,
                              const IdSet& verified, const Environment& env);

}  // namespace gpuseat::launch
