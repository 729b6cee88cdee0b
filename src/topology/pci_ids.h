#pragma once

#include <optional>

#include "topology/node.h"

/// What PCI numbers alone tell of a device, for nodes that are described without a driver.
namespace gpuseat::topology {

/// The vendor of a GPU that can compute; nothing for other devices and for display-only chips.
std::optional<Vendor> gpu_vendor(unsigned pci_class, unsigned vendor_id, unsigned device_id);
bool is_integrated(const Gpu& gpu);
/// Fills in an NVIDIA card's generation and SM count where they are unknown and the device id tells.
void identify_by_device_id(Gpu& gpu);
/// Level Zero can show each tile of a card as a device of its own.
int intel_tiles(const Gpu& gpu);

}  // namespace gpuseat::topology
