#include "gpu/nvidia.h"

#include <memory>

#include "base/text.h"
#include "gpu/nvml_library.h"
#include "os/files.h"

namespace gpuseat::gpu {
namespace {

std::string text_of(nvml::Return (*function)(nvml::Device, char*, unsigned), nvml::Device device) {
  std::array<char, nvml::kTextSize + 1> text{};
  return call(function, device, text.data(), nvml::kTextSize) ? text.data() : "";
}

std::vector<MigInstance> instances_of(const nvml::Functions& api, nvml::Device card) {
  std::vector<MigInstance> instances;
  unsigned most = 0;
  call(api.most_instances, card, &most);
  for (unsigned slot = 0; slot < most; ++slot) {
    nvml::Device instance = nullptr;
    if (!call(api.instance, card, slot, &instance)) continue;
    unsigned gpu_id = 0;
    unsigned compute_id = 0;
    nvml::DeviceAttributes attributes{};
    call(api.gpu_instance_id, instance, &gpu_id);
    call(api.compute_instance_id, instance, &compute_id);
    call(api.attributes, instance, &attributes);
    instances.push_back({text_of(api.uuid, instance), sformat("{}/{}", gpu_id, compute_id),
                         static_cast<int>(attributes.multiprocessors)});
  }
  return instances;
}

/// NVML counts a whole card's FP32 lanes but not its SMs. Volta, Turing and the A100 have 64 to an SM.
int lanes_per_multiprocessor(int major, int minor) {
  return major == 7 || (major == 8 && minor == 0) ? 64 : 128;
}

NvidiaCard describe(const nvml::Functions& api, nvml::Device device) {
  NvidiaCard card;
  card.uuid = text_of(api.uuid, device);
  card.model = text_of(api.name, device);
  if (nvml::PciInfo pci{}; call(api.pci, device, &pci)) {
    card.pci = sformat("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device);
    card.device_id = static_cast<int>(pci.device_and_vendor >> 16U);
  }
  if (unsigned number = 0; call(api.minor_number, device, &number))
    card.minor_number = static_cast<int>(number);
  if (int mode = 0; call(api.compute_mode, device, &mode)) {
    if (mode == nvml::kComputeModeExclusiveProcess) card.mode = ComputeMode::kExclusive;
    if (mode == nvml::kComputeModeProhibited) card.mode = ComputeMode::kProhibited;
  }
  int minor = 0;
  unsigned lanes = 0;
  if (call(api.capability, device, &card.capability_major, &minor) && card.capability_major >= 7 &&
      call(api.cuda_cores, device, &lanes)) {
    card.multiprocessors = static_cast<int>(lanes) / lanes_per_multiprocessor(card.capability_major, minor);
  }
  unsigned current = 0;
  unsigned pending = 0;
  card.mig_enabled = call(api.mig_mode, device, &current, &pending) && current == nvml::kMigEnabled;
  if (card.mig_enabled) card.instances = instances_of(api, device);
  return card;
}

}  // namespace

std::optional<NvmlReport> query_nvml() {
  const Library library;
  unsigned count = 0;
  if (!library.ready() || !call(library.api().count, &count)) return std::nullopt;
  NvmlReport report;
  call(library.api().cuda_version, &report.cuda_version);
  std::array<char, nvml::kTextSize + 1> version{};
  if (call(library.api().driver_version, version.data(), nvml::kTextSize))
    report.driver_version = version.data();
  for (unsigned index = 0; index < count; ++index) {
    nvml::Device device = nullptr;
    if (call(library.api().by_index, index, &device)) report.cards.push_back(describe(library.api(), device));
  }
  return report;
}

std::optional<DriverFailure> driver_failure() {
  const Library library;
  if (library.ready()) return std::nullopt;
  return DriverFailure{failure_text(library.status()), library.status() == nvml::kVersionMismatch};
}

struct MemoryGauge::Loaded {
  Library library;
};

MemoryGauge::MemoryGauge() : loaded_(std::make_unique<Loaded>()) {}
MemoryGauge::~MemoryGauge() = default;

bool MemoryGauge::is_lost(const std::string& uuid) const {
  const nvml::Functions& api = loaded_->library.api();
  nvml::Device device = nullptr;
  nvml::MemoryInfo memory{};
  if (!loaded_->library.ready()) return false;
  const nvml::Return found = status_of(api.by_uuid, uuid.c_str(), &device);
  return (found == nvml::kSuccess ? status_of(api.memory, device, &memory) : found) == nvml::kGpuIsLost;
}

std::optional<Memory> MemoryGauge::read(const std::string& uuid) const {
  const nvml::Functions& api = loaded_->library.api();
  nvml::Device device = nullptr;
  nvml::MemoryInfo memory{};
  if (!loaded_->library.ready() || !call(api.by_uuid, uuid.c_str(), &device) ||
      memory_of(api, device, memory) != nvml::kSuccess)
    return std::nullopt;
  return Memory{static_cast<std::int64_t>(memory.total >> 20U),
                static_cast<std::int64_t>(memory.free >> 20U)};
}

std::vector<NvidiaCard> read_kernel_cards(const std::string& directory) {
  std::vector<NvidiaCard> cards;
  for (const std::string& address : os::list_directory(directory)) {
    NvidiaCard& card = cards.emplace_back();
    card.pci = lower(address);
    const std::string information =
        os::read_file(sformat("{}/{}/information", directory, address)).value_or("");
    for (const std::string& line : split(information, '\n')) {
      const std::string value(trim(std::string_view(line).substr(line.find(':') + 1)));
      if (line.starts_with("Model:") && value != "Unknown") card.model = value;
      // A card that nobody has woken yet shows question marks.
      if (line.starts_with("GPU UUID:") && !contains(value, "?")) card.uuid = value;
      if (line.starts_with("Device Minor:")) card.minor_number = to_int(value).value_or(-1);
    }
  }
  return cards;
}

}  // namespace gpuseat::gpu
