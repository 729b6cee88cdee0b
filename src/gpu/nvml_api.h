#pragma once

#include <array>

/// The part of NVML that gpuseat uses, so that it builds without CUDA. CI compares it with NVIDIA's header.
namespace gpuseat::gpu::nvml {

using Return = int;
using Device = struct OpaqueDevice*;

using GpmSample = struct OpaqueGpmSample*;

inline constexpr Return kSuccess = 0;
inline constexpr Return kNotSupported = 3;
inline constexpr Return kNoPermission = 4;
inline constexpr Return kNotFound = 6;
inline constexpr Return kInsufficientSize = 7;
inline constexpr Return kDriverNotLoaded = 9;
inline constexpr Return kLibraryNotFound = 12;
inline constexpr Return kFunctionNotFound = 13;
inline constexpr Return kGpuIsLost = 15;
inline constexpr Return kVersionMismatch = 18;

inline constexpr int kComputeModeProhibited = 2;
inline constexpr int kComputeModeExclusiveProcess = 3;
inline constexpr unsigned kMigEnabled = 1;
inline constexpr unsigned kTextSize = 96;

inline constexpr unsigned long long kUnknownSize = ~0ULL;
inline constexpr int kPcieSent = 0;
inline constexpr int kPcieReceived = 1;

inline constexpr unsigned long long kSlowedByPower = 0x4;
inline constexpr unsigned long long kSlowedByHeat = 0x20 | 0x40;
inline constexpr unsigned long long kSlowedByHardware = 0x8 | 0x80;

inline constexpr unsigned kGpmSm = 2;
inline constexpr unsigned kGpmOccupancy = 3;
inline constexpr unsigned kGpmTensor = 5;
inline constexpr unsigned kGpmBandwidth = 10;
inline constexpr unsigned kGpmFp64 = 11;
inline constexpr unsigned kGpmFp32 = 12;
inline constexpr unsigned kGpmFp16 = 13;
inline constexpr unsigned kGpmPcieSent = 20;
inline constexpr unsigned kGpmPcieReceived = 21;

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

/// Its `used` leaves out what the driver reserves, as nvidia-smi does.
struct MemoryInfo2 {
  unsigned version = 40U | 2U << 24U;
  unsigned long long total = 0;
  unsigned long long reserved = 0;
  unsigned long long free = 0;
  unsigned long long used = 0;
};

struct Utilisation {
  unsigned gpu;
  unsigned memory;
};

struct ProcessInfo {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct GpmSupport {
  unsigned version = 1;
  unsigned supported = 0;
};

struct GpmMetric {
  unsigned id;
  Return status;
  double value;
  std::array<char*, 3> names;
};

/// NVIDIA's list of metrics grows from release to release; the library touches only the first `count`.
struct GpmQuery {
  unsigned version = 1;
  unsigned count = 0;
  GpmSample earlier = nullptr;
  GpmSample later = nullptr;
  std::array<GpmMetric, 512> metrics{};
};

struct DeviceAttributes {
  unsigned multiprocessors;
  std::array<unsigned, 7> engines_and_slices;
  unsigned long long memory_mb;
};

/// X(member, symbol, parameters...)
#define GPUSEAT_NVML_FUNCTIONS(X)                                                               \
  X(init, nvmlInit_v2, void)                                                                    \
  X(shutdown, nvmlShutdown, void)                                                               \
  X(cuda_version, nvmlSystemGetCudaDriverVersion, int*)                                         \
  X(count, nvmlDeviceGetCount_v2, unsigned*)                                                    \
  X(by_index, nvmlDeviceGetHandleByIndex_v2, unsigned, Device*)                                 \
  X(by_uuid, nvmlDeviceGetHandleByUUID, const char*, Device*)                                   \
  X(memory, nvmlDeviceGetMemoryInfo, Device, MemoryInfo*)                                       \
  X(name, nvmlDeviceGetName, Device, char*, unsigned)                                           \
  X(uuid, nvmlDeviceGetUUID, Device, char*, unsigned)                                           \
  X(pci, nvmlDeviceGetPciInfo_v3, Device, PciInfo*)                                             \
  X(minor_number, nvmlDeviceGetMinorNumber, Device, unsigned*)                                  \
  X(compute_mode, nvmlDeviceGetComputeMode, Device, int*)                                       \
  X(capability, nvmlDeviceGetCudaComputeCapability, Device, int*, int*)                         \
  X(cuda_cores, nvmlDeviceGetNumGpuCores, Device, unsigned*)                                    \
  X(mig_mode, nvmlDeviceGetMigMode, Device, unsigned*, unsigned*)                               \
  X(most_instances, nvmlDeviceGetMaxMigDeviceCount, Device, unsigned*)                          \
  X(instance, nvmlDeviceGetMigDeviceHandleByIndex, Device, unsigned, Device*)                   \
  X(gpu_instance_id, nvmlDeviceGetGpuInstanceId, Device, unsigned*)                             \
  X(compute_instance_id, nvmlDeviceGetComputeInstanceId, Device, unsigned*)                     \
  X(attributes, nvmlDeviceGetAttributes_v2, Device, DeviceAttributes*)                          \
  X(driver_version, nvmlSystemGetDriverVersion, char*, unsigned)                                \
  X(memory2, nvmlDeviceGetMemoryInfo_v2, Device, MemoryInfo2*)                                  \
  X(utilisation, nvmlDeviceGetUtilizationRates, Device, Utilisation*)                           \
  X(power, nvmlDeviceGetPowerUsage, Device, unsigned*)                                          \
  X(power_limit, nvmlDeviceGetEnforcedPowerLimit, Device, unsigned*)                            \
  X(slowdowns, nvmlDeviceGetCurrentClocksEventReasons, Device, unsigned long long*)             \
  X(older_slowdowns, nvmlDeviceGetCurrentClocksThrottleReasons, Device, unsigned long long*)    \
  X(pcie, nvmlDeviceGetPcieThroughput, Device, int, unsigned*)                                  \
  X(processes, nvmlDeviceGetComputeRunningProcesses_v3, Device, unsigned*, ProcessInfo*)        \
  X(older_processes, nvmlDeviceGetComputeRunningProcesses_v2, Device, unsigned*, ProcessInfo*)  \
  X(clients, nvmlDeviceGetMPSComputeRunningProcesses_v3, Device, unsigned*, ProcessInfo*)       \
  X(older_clients, nvmlDeviceGetMPSComputeRunningProcesses_v2, Device, unsigned*, ProcessInfo*) \
  X(gpm_support, nvmlGpmQueryDeviceSupport, Device, GpmSupport*)                                \
  X(gpm_allocate, nvmlGpmSampleAlloc, GpmSample*)                                               \
  X(gpm_free, nvmlGpmSampleFree, GpmSample)                                                     \
  X(gpm_sample, nvmlGpmSampleGet, Device, GpmSample)                                            \
  X(gpm_instance_sample, nvmlGpmMigSampleGet, Device, unsigned, GpmSample)                      \
  X(gpm_metrics, nvmlGpmMetricsGet, GpmQuery*)

struct Functions {
#define GPUSEAT_NVML_MEMBER(member, symbol, ...) Return (*member)(__VA_ARGS__) = nullptr;  // NOLINT
  GPUSEAT_NVML_FUNCTIONS(GPUSEAT_NVML_MEMBER)
#undef GPUSEAT_NVML_MEMBER
};

}  // namespace gpuseat::gpu::nvml
