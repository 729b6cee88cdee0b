#pragma once

#include <map>

#include "config/sources.h"

namespace gpuseat::script {

/// A site's own way to ask for GPUs, by their number on a node. Number 0 stands for any, and has {gpus} in
/// it.
using GpuRequests = std::map<int, std::string>;

struct Queue {
  std::optional<int> gpus_per_node;
  std::optional<int> cores_per_node;
  std::optional<int> most_nodes;
  std::optional<double> longest_seconds;
  std::optional<bool> exclusive;
  GpuRequests gpu_requests;
  Strings directives;
  Strings setup;
  std::optional<std::string> launcher;
  std::optional<std::string> launcher_flags;
};

/// What the settings files say of the machine, under [script] and [queues].
struct Site {
  config::Settings defaults;  ///< the keys of [script]
  GpuRequests gpu_requests;
  std::map<std::string, Queue> queues;
};

/// Throws for an unknown key or a wrong value, with its file and line.
Site read_site(const std::vector<config::TableEntry>& entries);

}  // namespace gpuseat::script
