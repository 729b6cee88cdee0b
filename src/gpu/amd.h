#pragma once

#include <string>
#include <vector>

namespace gpuseat::gpu {

/// A GPU as ROCm sees it: a card, or one compute partition of a card.
struct AmdDevice {
  std::string pci;  ///< the card's address
  std::string uuid;
  std::string device_file;
};

/// The devices that this process may use, in the order in which ROCR_VISIBLE_DEVICES counts them.
std::vector<AmdDevice> read_amd_devices(const std::string& directory = "/sys/class/kfd/kfd/topology/nodes");

}  // namespace gpuseat::gpu
