#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace gpuseat::gpu {

/// What can be read from a GPU, in the order of kMetrics.
enum Quantity {
  kUtilisation,  ///< the part of the time in which any kernel ran, however small
  kSm,
  kOccupancy,
  kFp32,
  kFp64,
  kTensor,
  kBandwidth,
  kMemoryUsed,
  kMemoryTotal,
  kPcieIn,
  kPcieOut,
  kPower,
  kPowerLimit,
  kSlowedByPower,  ///< 100 or 0 in one reading, so that a mean is a part of the time; likewise the next two
  kSlowedByHeat,
  kSlowedByHardware,
  kProcesses,  ///< without MPS servers
  kClients,
  kMetricCount,
};

struct MetricName {
  std::string_view key;  ///< in JSON, CSV and recordings
  std::string_view title;
};

inline constexpr std::array<MetricName, kMetricCount> kMetrics{{
    {"utilisation_percent", "utilisation"},
    {"sm_percent", "SMs busy"},
    {"occupancy_percent", "occupancy"},
    {"fp32_percent", "FP32"},
    {"fp64_percent", "FP64"},
    {"tensor_percent", "tensor"},
    {"bandwidth_percent", "bandwidth"},
    {"memory_used_mib", "memory"},
    {"memory_total_mib", "memory in all"},
    {"pcie_in_mib_per_s", "PCIe in"},
    {"pcie_out_mib_per_s", "PCIe out"},
    {"power_w", "power"},
    {"power_limit_w", "power limit"},
    {"throttled_power_percent", "its power limit"},
    {"throttled_heat_percent", "heat"},
    {"throttled_hardware_percent", "a hardware brake"},
    {"process_count", "processes"},
    {"mps_client_count", "MPS clients"},
}};

inline constexpr std::array kSlowdowns{kSlowedByPower, kSlowedByHeat, kSlowedByHardware};

/// An absent value is unknown, which is not zero.
using Values = std::array<std::optional<double>, kMetricCount>;

}  // namespace gpuseat::gpu
