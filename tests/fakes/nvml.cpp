// A stand-in for libnvidia-ml.so.1. FAKE_NVML lists its cards, separated by semicolons:
//
//     BUS UUID DEVICE_ID CAPABILITY LANES COMPUTE_MODE MIG_INSTANCES
//
// BUS and DEVICE_ID are in hex, and a CAPABILITY of 90 is 9.0. Without the variable there is no driver.
// Every card has 16 GiB, of which outsiders use 2.
#include <cstdlib>
#include <deque>
#include <sstream>
#include <string>
#include <vector>

#include "gpu/nvml_api.h"

namespace nvml = gpuseat::gpu::nvml;

struct nvml::OpaqueDevice {
  unsigned bus = 0;
  std::string uuid;
  unsigned device_id = 0;
  int capability = 0;
  unsigned lanes = 0;
  int mode = 0;
  unsigned instances = 0;
  unsigned number = 0;
};

namespace {

constexpr nvml::Return kNotFound = 6;
constexpr nvml::Return kDriverNotLoaded = 9;

std::deque<nvml::OpaqueDevice>& devices() {
  static std::deque<nvml::OpaqueDevice> cards_then_instances;
  return cards_then_instances;
}

template <typename Target, typename Value>
nvml::Return give(Target* target, Value value) {
  *target = static_cast<Target>(value);
  return nvml::kSuccess;
}

nvml::Return give_text(char* target, unsigned size, const std::string& text) {
  target[text.copy(target, size - 1)] = '\0';
  return nvml::kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,concurrency-mt-unsafe)
extern "C" {

nvml::Return nvmlInit_v2() {
  const char* cards = std::getenv("FAKE_NVML");
  if (cards == nullptr) return kDriverNotLoaded;
  if (std::string(cards) == "crash") std::abort();
  devices().clear();
  std::istringstream list(cards);
  for (std::string line; std::getline(list, line, ';');) {
    nvml::OpaqueDevice& card = devices().emplace_back();
    card.number = static_cast<unsigned>(devices().size() - 1);
    std::istringstream(line) >> std::hex >> card.bus >> card.uuid >> card.device_id >> std::dec >>
        card.capability >> card.lanes >> card.mode >> card.instances;
  }
  return nvml::kSuccess;
}

nvml::Return nvmlShutdown() { return nvml::kSuccess; }
nvml::Return nvmlSystemGetCudaDriverVersion(int* version) { return give(version, 12040); }
nvml::Return nvmlDeviceGetCount_v2(unsigned* count) { return give(count, devices().size()); }
nvml::Return nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml::Device* device) {
  return give(device, &devices().at(index));
}
nvml::Return nvmlDeviceGetHandleByUUID(const char* uuid, nvml::Device* device) {
  for (nvml::OpaqueDevice& candidate : devices()) {
    if (candidate.uuid == uuid) return give(device, &candidate);
  }
  return kNotFound;
}
nvml::Return nvmlDeviceGetMemoryInfo(nvml::Device /*device*/, nvml::MemoryInfo* memory) {
  return give(memory, nvml::MemoryInfo{16ULL << 30U, 14ULL << 30U, 2ULL << 30U});
}
nvml::Return nvmlDeviceGetName(nvml::Device /*device*/, char* name, unsigned size) {
  return give_text(name, size, "Stand-in GPU");
}
nvml::Return nvmlDeviceGetUUID(nvml::Device device, char* uuid, unsigned size) {
  return give_text(uuid, size, device->uuid);
}
nvml::Return nvmlDeviceGetMinorNumber(nvml::Device device, unsigned* minor) {
  return give(minor, device->number);
}
nvml::Return nvmlDeviceGetComputeMode(nvml::Device device, int* mode) { return give(mode, device->mode); }
nvml::Return nvmlDeviceGetNumGpuCores(nvml::Device device, unsigned* lanes) {
  return give(lanes, device->lanes);
}
nvml::Return nvmlDeviceGetMaxMigDeviceCount(nvml::Device /*device*/, unsigned* count) {
  return give(count, 7);
}
nvml::Return nvmlDeviceGetGpuInstanceId(nvml::Device device, unsigned* id) {
  return give(id, device->number + 1);
}
nvml::Return nvmlDeviceGetComputeInstanceId(nvml::Device /*device*/, unsigned* id) { return give(id, 0); }

nvml::Return nvmlDeviceGetPciInfo_v3(nvml::Device device, nvml::PciInfo* pci) {
  return give(pci,
              nvml::PciInfo{.bus = device->bus, .device_and_vendor = device->device_id << 16U | 0x10deU});
}

nvml::Return nvmlDeviceGetCudaComputeCapability(nvml::Device device, int* major, int* minor) {
  *major = device->capability / 10;
  return give(minor, device->capability % 10);
}

nvml::Return nvmlDeviceGetMigMode(nvml::Device device, unsigned* current, unsigned* pending) {
  *current = device->instances > 0 ? nvml::kMigEnabled : 0;
  return give(pending, *current);
}

nvml::Return nvmlDeviceGetMigDeviceHandleByIndex(nvml::Device card, unsigned slot, nvml::Device* instance) {
  if (slot >= card->instances) return kNotFound;
  nvml::OpaqueDevice part = *card;
  part.uuid = "MIG-" + std::to_string(slot) + card->uuid.substr(5);
  part.number = slot;
  return give(instance, &devices().emplace_back(part));
}

nvml::Return nvmlDeviceGetAttributes_v2(nvml::Device /*device*/, nvml::DeviceAttributes* attributes) {
  return give(attributes, nvml::DeviceAttributes{.multiprocessors = 16});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,concurrency-mt-unsafe)
