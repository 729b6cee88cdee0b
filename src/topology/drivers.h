#pragma once

#include <optional>
#include <vector>

#include "gpu/amd.h"
#include "gpu/nvidia.h"
#include "topology/node.h"

namespace gpuseat::topology {

struct DriverReports {
  std::optional<gpu::NvmlReport> nvml;
  std::vector<gpu::NvidiaCard> kernel_cards;
  std::vector<gpu::AmdDevice> amd_devices;
};

DriverReports ask_drivers();

enum class Origin { kThisMachine, kFile };

/// Adds what the drivers know to hwloc's GPUs, numbers them, and puts MIG instances in their cards' place.
/// A file's GPUs all stay, and none is added to them.
void complete_gpus(Node& node, const DriverReports& reports, Origin origin);

}  // namespace gpuseat::topology
