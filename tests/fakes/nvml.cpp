// A stand-in for libnvidia-ml.so.1. FAKE_NVML lists its cards, separated by semicolons:
//
//     BUS UUID DEVICE_ID CAPABILITY LANES COMPUTE_MODE MIG_INSTANCES
//
// BUS and DEVICE_ID are in hex, and a CAPABILITY of 90 is 9.0. Without the variable there is no driver.
// Every card has 16 GiB, of which outsiders use at least 2.
#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <sstream>
#include <string>
#include <vector>

#include "nvml_device.h"

namespace {

std::deque<nvml::OpaqueDevice>& devices() {
  static std::deque<nvml::OpaqueDevice> cards_then_instances;
  return cards_then_instances;
}

nvml::OpaqueDevice instance_of(nvml::OpaqueDevice card, unsigned slot) {
  card.uuid = "MIG-" + std::to_string(slot) + card.uuid.substr(5);
  card.number = slot;
  card.instances = 0;
  return card;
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
  if (cards == nullptr) return nvml::kDriverNotLoaded;
  if (std::string(cards) == "crash") static_cast<void>(std::raise(SIGKILL));
  if (std::string(cards) == "mismatch") return nvml::kVersionMismatch;
  if (!devices().empty()) return nvml::kSuccess;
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
nvml::Return nvmlSystemGetDriverVersion(char* version, unsigned size) {
  const char* chosen = std::getenv("FAKE_NVML_DRIVER");
  return give_text(version, size, chosen == nullptr ? "550.54" : chosen);
}
nvml::Return nvmlDeviceGetCount_v2(unsigned* count) {
  return give(count, std::count_if(devices().begin(), devices().end(), [](const nvml::OpaqueDevice& one) {
                return !one.uuid.starts_with("MIG");
              }));
}
nvml::Return nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml::Device* device) {
  return give(device, &devices().at(index));
}
nvml::Return nvmlDeviceGetHandleByUUID(const char* uuid, nvml::Device* device) {
  for (nvml::OpaqueDevice& candidate : devices()) {
    if (candidate.uuid == uuid) return give(device, &candidate);
    for (unsigned slot = 0; slot < candidate.instances; ++slot) {
      if (instance_of(candidate, slot).uuid == uuid)
        return give(device, &devices().emplace_back(instance_of(candidate, slot)));
    }
  }
  return nvml::kNotFound;
}
nvml::Return nvmlDeviceGetMemoryInfo(nvml::Device device, nvml::MemoryInfo* memory) {
  if (number(device->uuid, "lost") != 0) return nvml::kGpuIsLost;
  if (number(device->uuid, "unified") != 0) return nvml::kNotSupported;
  const auto used = static_cast<unsigned long long>(std::max(memory_in_use(device->uuid), 2048.0)) << 20U;
  return give(memory, nvml::MemoryInfo{16ULL << 30U, (16ULL << 30U) - used, used});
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
  return device->instances > 0 ? nvml::kNotSupported : give(lanes, device->lanes);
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
  if (slot >= card->instances) return nvml::kNotFound;
  return give(instance, &devices().emplace_back(instance_of(*card, slot)));
}

nvml::Return nvmlDeviceGetAttributes_v2(nvml::Device /*device*/, nvml::DeviceAttributes* attributes) {
  return give(attributes, nvml::DeviceAttributes{.multiprocessors = 16});
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming,concurrency-mt-unsafe)
