// Compiles only if gpu/nvml_api.h agrees with NVIDIA's nvml.h.
#define NVML_NO_UNVERSIONED_FUNC_DEFS  // declares the older versions of functions too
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
  } else if constexpr (std::is_same_v<Ours, ours::GpmSample>) {
    return std::is_same_v<Theirs, nvmlGpmSample_t>;
  } else if constexpr (std::is_same_v<Ours, ours::GpmQuery>) {
    return sizeof(Ours) >= sizeof(Theirs);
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
static_assert(ours::kNotSupported == NVML_ERROR_NOT_SUPPORTED);
static_assert(ours::kNoPermission == NVML_ERROR_NO_PERMISSION);
static_assert(ours::kNotFound == NVML_ERROR_NOT_FOUND);
static_assert(ours::kInsufficientSize == NVML_ERROR_INSUFFICIENT_SIZE);
static_assert(ours::kDriverNotLoaded == NVML_ERROR_DRIVER_NOT_LOADED);
static_assert(ours::kLibraryNotFound == NVML_ERROR_LIBRARY_NOT_FOUND);
static_assert(ours::kFunctionNotFound == NVML_ERROR_FUNCTION_NOT_FOUND);
static_assert(ours::kGpuIsLost == NVML_ERROR_GPU_IS_LOST);
static_assert(ours::kVersionMismatch == NVML_ERROR_LIB_RM_VERSION_MISMATCH);
static_assert(ours::kUnknownSize == static_cast<unsigned long long>(NVML_VALUE_NOT_AVAILABLE));
static_assert(ours::kPcieSent == NVML_PCIE_UTIL_TX_BYTES);
static_assert(ours::kPcieReceived == NVML_PCIE_UTIL_RX_BYTES);
static_assert(ours::kSlowedByPower == nvmlClocksEventReasonSwPowerCap);
static_assert(ours::kSlowedByHeat ==
              (nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown));
static_assert(ours::kSlowedByHardware ==
              (nvmlClocksThrottleReasonHwSlowdown | nvmlClocksThrottleReasonHwPowerBrakeSlowdown));
static_assert(ours::kGpmSm == NVML_GPM_METRIC_SM_UTIL);
static_assert(ours::kGpmOccupancy == NVML_GPM_METRIC_SM_OCCUPANCY);
static_assert(ours::kGpmTensor == NVML_GPM_METRIC_ANY_TENSOR_UTIL);
static_assert(ours::kGpmBandwidth == NVML_GPM_METRIC_DRAM_BW_UTIL);
static_assert(ours::kGpmFp64 == NVML_GPM_METRIC_FP64_UTIL);
static_assert(ours::kGpmFp32 == NVML_GPM_METRIC_FP32_UTIL);
static_assert(ours::kGpmFp16 == NVML_GPM_METRIC_FP16_UTIL);
static_assert(ours::kGpmPcieSent == NVML_GPM_METRIC_PCIE_TX_PER_SEC);
static_assert(ours::kGpmPcieReceived == NVML_GPM_METRIC_PCIE_RX_PER_SEC);
static_assert(ours::MemoryInfo2().version == nvmlMemory_v2);
static_assert(ours::GpmSupport().version == NVML_GPM_SUPPORT_VERSION);
static_assert(ours::GpmQuery().version == NVML_GPM_METRICS_GET_VERSION);
static_assert(sizeof(ours::GpmMetric) == sizeof(nvmlGpmMetric_t));
static_assert(offsetof(ours::MemoryInfo2, used) == offsetof(nvmlMemory_v2_t, used));
static_assert(offsetof(ours::ProcessInfo, memory) == offsetof(nvmlProcessInfo_t, usedGpuMemory));
static_assert(offsetof(ours::GpmMetric, status) == offsetof(nvmlGpmMetric_t, nvmlReturn));
static_assert(offsetof(ours::GpmMetric, value) == offsetof(nvmlGpmMetric_t, value));
static_assert(offsetof(ours::GpmQuery, earlier) == offsetof(nvmlGpmMetricsGet_t, sample1));
static_assert(offsetof(ours::GpmQuery, metrics) == offsetof(nvmlGpmMetricsGet_t, metrics));
static_assert(offsetof(ours::MemoryInfo, free) == offsetof(nvmlMemory_t, free));
static_assert(offsetof(ours::PciInfo, domain) == offsetof(nvmlPciInfo_t, domain));
static_assert(offsetof(ours::PciInfo, bus) == offsetof(nvmlPciInfo_t, bus));
static_assert(offsetof(ours::PciInfo, device) == offsetof(nvmlPciInfo_t, device));
static_assert(offsetof(ours::PciInfo, device_and_vendor) == offsetof(nvmlPciInfo_t, pciDeviceId));
static_assert(offsetof(ours::DeviceAttributes, multiprocessors) ==
              offsetof(nvmlDeviceAttributes_t, multiprocessorCount));

}  // namespace
