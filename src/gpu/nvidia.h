#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace gpuseat::gpu {

enum class ComputeMode { kShared, kExclusive, kProhibited };

struct MigInstance {
  std::string uuid;
  std::string ids;  ///< "GI/CI", as in the older spelling of a mask
  int multiprocessors = 0;
};

/// What the driver says of one card. Zero, -1 and empty text stand for unknown.
struct NvidiaCard {
  std::string pci;
  std::string uuid;
  std::string model;
  int device_id = 0;
  int minor_number = -1;
  int capability_major = 0;
  int multiprocessors = 0;
  ComputeMode mode = ComputeMode::kShared;
  bool mig_enabled = false;
  std::vector<MigInstance> instances;
};

struct NvmlReport {
  int cuda_version = 0;  ///< 13000 is CUDA 13.0
  std::vector<NvidiaCard> cards;
  std::string driver_version = {};
};

/// The cards that this process may use, or nothing without a working driver. Creates no CUDA context.
std::optional<NvmlReport> query_nvml();

struct DriverFailure {
  std::string cause;
  bool versions_differ = false;
};

/// Why NVML does not start, if it does not.
std::optional<DriverFailure> driver_failure();

struct Memory {
  std::int64_t total_mib = 0;
  std::int64_t free_mib = 0;
};

/// Keeps NVML loaded, to read GPUs' memory again and again.
class MemoryGauge {
 public:
  MemoryGauge();
  MemoryGauge(const MemoryGauge&) = delete;
  MemoryGauge& operator=(const MemoryGauge&) = delete;
  ~MemoryGauge();

  [[nodiscard]] std::optional<Memory> read(const std::string& uuid) const;
  /// Whether the card has fallen off the bus.
  [[nodiscard]] bool is_lost(const std::string& uuid) const;

 private:
  struct Loaded;
  std::unique_ptr<Loaded> loaded_;
};

/// The cards that the kernel module drives, those of other jobs too.
std::vector<NvidiaCard> read_kernel_cards(const std::string& directory = "/proc/driver/nvidia/gpus");

}  // namespace gpuseat::gpu
