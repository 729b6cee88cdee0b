// Compiles only if gpu/nvml_api.h agrees with NVIDIA's nvml.h.
#include <nvml.h>

#include <cstddef>
#include <type_traits>

#include "gpu/nvml_api.h"

namespace {

namespace ours = gpuseat::gpu::nvml;

/// Whether two types are passed alike: an enum as an int, and a pointer as one to something of the same size.
template <typename Ours, typename Theirs>
constexpr bool alike() {
  if constexpr (std::is_same_v<Ours, ours::Device>) {
    return std::is_same_v<Theirs, nvmlDevice_t>;
  } else if constexpr (std::is_pointer_v<Ours>) {
    return std::is_pointer_v<Theirs> && alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else if constexpr (std::is_class_v<Ours> || std::is_enum_v<Theirs>) {
    return sizeof(Ours) == sizeof(Theirs);
  } else {
    return std::is_same_v<Ours, Theirs>;
  }
}

template <typename... Ours, typename... Theirs>
constexpr bool same_call(ours::Return (* /*ours*/)(Ours...), nvmlReturn_t (* /*theirs*/)(Theirs...)) {
  return (alike<Ours, Theirs>() && ...);
}

#define CHECK_FUNCTION(member, symbol, ...) \
  static_assert(same_call(ours::Functions().member, decltype (&(symbol))()));
GPUSEAT_NVML_FUNCTIONS(CHECK_FUNCTION)

static_assert(ours::kSuccess == NVML_SUCCESS);
static_assert(ours::kComputeModeProhibited == NVML_COMPUTEMODE_PROHIBITED);
static_assert(ours::kComputeModeExclusiveProcess == NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);
static_assert(ours::kMigEnabled == NVML_DEVICE_MIG_ENABLE);
static_assert(ours::kTextSize >= NVML_DEVICE_UUID_V2_BUFFER_SIZE);
static_assert(ours::kTextSize >= NVML_DEVICE_NAME_V2_BUFFER_SIZE);
static_assert(offsetof(ours::MemoryInfo, free) == offsetof(nvmlMemory_t, free));
static_assert(offsetof(ours::PciInfo, domain) == offsetof(nvmlPciInfo_t, domain));
static_assert(offsetof(ours::PciInfo, bus) == offsetof(nvmlPciInfo_t, bus));
static_assert(offsetof(ours::PciInfo, device) == offsetof(nvmlPciInfo_t, device));
static_assert(offsetof(ours::PciInfo, device_and_vendor) == offsetof(nvmlPciInfo_t, pciDeviceId));
static_assert(offsetof(ours::DeviceAttributes, multiprocessors) ==
              offsetof(nvmlDeviceAttributes_t, multiprocessorCount));

}  // namespace
