#include "topology/meters.h"

#include "gpu/nvml_library.h"

namespace gpuseat::topology {

std::vector<std::unique_ptr<gpu::Meter>> meters_for(const Node& node, const Ints& gpus, gpu::Detail detail) {
  std::shared_ptr<const gpu::Library> library;
  std::vector<std::unique_ptr<gpu::Meter>> meters;
  for (const int at : gpus) {
    const Gpu& gpu = node.gpus[at];
    if (gpu.vendor == Vendor::kAmd) {
      meters.push_back(gpu::amd_meter("/sys/bus/pci/devices/" + gpu.at.pci));
    } else if (gpu.vendor == Vendor::kIntel) {
      meters.push_back(gpu::blind_meter("gpuseat cannot read the load of Intel's GPUs"));
    } else {
      if (!library) library = std::make_shared<gpu::Library>();
      const auto instance = static_cast<unsigned>(to_int(gpu.part.substr(0, gpu.part.find('/'))).value_or(0));
      meters.push_back(gpu::nvidia_meter(library, {gpu.uuid, gpu.card_uuid, instance, detail}));
    }
  }
  return meters;
}

}  // namespace gpuseat::topology
