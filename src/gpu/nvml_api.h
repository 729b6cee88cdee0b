#pragma once

#include <array>

/// The part of NVML that gpuseat uses, so that it builds without CUDA. CI compares it with NVIDIA's header.
namespace gpuseat::gpu::nvml {

using Return = int;
using Device = struct OpaqueDevice*;

inline constexpr Return kSuccess = 0;
inline constexpr int kComputeModeProhibited = 2;
inline constexpr int kComputeModeExclusiveProcess = 3;
inline constexpr unsigned kMigEnabled = 1;
inline constexpr unsigned kTextSize = 96;

struct PciInfo {
  std::array<char, 16> legacy_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_and_vendor;
  unsigned subsystem;
  std::array<char, 32> bus_id;
};

struct MemoryInfo {
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct DeviceAttributes {
  unsigned multiprocessors;
  std::array<unsigned, 7> engines_and_slices;
  unsigned long long memory_mb;
};

/// X(member, symbol, parameters...)
#define GPUSEAT_NVML_FUNCTIONS(X)                                             \
  X(init, nvmlInit_v2, void)                                                  \
  X(shutdown, nvmlShutdown, void)                                             \
  X(cuda_version, nvmlSystemGetCudaDriverVersion, int*)                       \
  X(count, nvmlDeviceGetCount_v2, unsigned*)                                  \
  X(by_index, nvmlDeviceGetHandleByIndex_v2, unsigned, Device*)               \
  X(by_uuid, nvmlDeviceGetHandleByUUID, const char*, Device*)                 \
  X(memory, nvmlDeviceGetMemoryInfo, Device, MemoryInfo*)                     \
  X(name, nvmlDeviceGetName, Device, char*, unsigned)                         \
  X(uuid, nvmlDeviceGetUUID, Device, char*, unsigned)                         \
  X(pci, nvmlDeviceGetPciInfo_v3, Device, PciInfo*)                           \
  X(minor_number, nvmlDeviceGetMinorNumber, Device, unsigned*)                \
  X(compute_mode, nvmlDeviceGetComputeMode, Device, int*)                     \
  X(capability, nvmlDeviceGetCudaComputeCapability, Device, int*, int*)       \
  X(cuda_cores, nvmlDeviceGetNumGpuCores, Device, unsigned*)                  \
  X(mig_mode, nvmlDeviceGetMigMode, Device, unsigned*, unsigned*)             \
  X(most_instances, nvmlDeviceGetMaxMigDeviceCount, Device, unsigned*)        \
  X(instance, nvmlDeviceGetMigDeviceHandleByIndex, Device, unsigned, Device*) \
  X(gpu_instance_id, nvmlDeviceGetGpuInstanceId, Device, unsigned*)           \
  X(compute_instance_id, nvmlDeviceGetComputeInstanceId, Device, unsigned*)   \
  X(attributes, nvmlDeviceGetAttributes_v2, Device, DeviceAttributes*)

struct Functions {
#define GPUSEAT_NVML_MEMBER(member, symbol, ...) Return (*member)(__VA_ARGS__) = nullptr;  // NOLINT
  GPUSEAT_NVML_FUNCTIONS(GPUSEAT_NVML_MEMBER)
#undef GPUSEAT_NVML_MEMBER
};

}  // namespace gpuseat::gpu::nvml
