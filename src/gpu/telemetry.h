#pragma once

#include <memory>
#include <string>
#include <vector>

#include "gpu/metrics.h"

namespace gpuseat::gpu {

class Library;

enum class Role { kPlain, kClient, kServer };

struct Process {
  int pid = 0;
  Role role = Role::kPlain;
  std::optional<double> memory_mib;
};

struct Reading {
  Values values;
  std::optional<double> fp16_percent;  ///< which no view shows
  std::optional<std::vector<Process>> processes;
  std::string problem;    ///< why values are missing, if they are
  bool lost = false;      ///< the card has fallen off the bus
  double driver_mib = 0;  ///< memory that the driver keeps for itself
};

/// Reads one GPU again and again. Rates cover the time since the last reading, or since it was made.
class Meter {
 public:
  Meter() = default;
  Meter(const Meter&) = delete;
  Meter& operator=(const Meter&) = delete;
  virtual ~Meter() = default;

  virtual Reading read() = 0;
};

enum class Detail {
  kProcesses,  ///< with memory and plain utilisation, which leaves the counters to profilers
  kCheap,
  kAll,  ///< PCIe too without GPM, for which the driver holds each reading up for 40 ms
};

struct NvidiaTarget {
  std::string uuid;
  std::string card_uuid;  ///< for a MIG instance
  unsigned instance = 0;
  Detail detail = Detail::kCheap;
};

/// Creates no CUDA context.
std::unique_ptr<Meter> nvidia_meter(std::shared_ptr<const Library> library, NvidiaTarget target);
/// From the files of the amdgpu driver in a device's sysfs directory.
std::unique_ptr<Meter> amd_meter(std::string directory);
/// Only ever says why it has nothing.
std::unique_ptr<Meter> blind_meter(std::string problem);

}  // namespace gpuseat::gpu
