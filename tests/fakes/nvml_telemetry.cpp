// The stand-in NVML's readings; the build without this file stands for an old driver. They come from the file
// that FAKE_NVML_STATE names, read anew at each call, with a line for each GPU:
//
//     UUID KEY=VALUE ...
//
// The keys are util, memory (MiB), power (W), slowed (NVML's bits), gpmID for GPM's metric ID, gpm (the
// status of its calls), lost, unified (it has no memory of its own), and process=PID:MIB and client=PID:MIB,
// which may repeat. A number that is left out is 0.
#include <vector>

#include "nvml_device.h"

struct nvml::OpaqueGpmSample {
  std::string uuid;
  int serial = 0;
};

namespace {

nvml::Return list(nvml::Device device, const std::string& key, unsigned* count, nvml::ProcessInfo* infos) {
  State state = state_of(device->uuid);
  if (has_live_processes()) {
    const SharedCard card(device->uuid);
    for (const SharedCard::Place* place : card.taken()) {
      if (place->contexts > 0 && !place->in_host_memory)
        state.emplace("process", std::to_string(place->pid) + ":" + std::to_string(place->bytes >> 20));
    }
  }
  const bool fits = state.count(key) <= *count;
  *count = static_cast<unsigned>(state.count(key));
  if (!fits) return nvml::kInsufficientSize;
  for (auto [entry, end] = state.equal_range(key); entry != end; ++entry) {
    const std::string memory = entry->second.substr(entry->second.find(':') + 1);
    *infos++ = {static_cast<unsigned>(std::stoul(entry->second)),
                memory == "?" ? nvml::kUnknownSize : std::stoull(memory) << 20U, 0, 0};
  }
  return nvml::kSuccess;
}

nvml::Return take(const std::string& uuid, nvml::GpmSample sample) {
  static int serial = 0;
  *sample = {uuid, ++serial};
  return static_cast<nvml::Return>(number(uuid, "gpm"));
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

nvml::Return nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::MemoryInfo2* memory) {
  if (number(device->uuid, "lost") != 0) return nvml::kGpuIsLost;
  if (number(device->uuid, "unified") != 0) return nvml::kNotSupported;
  return give(memory,
              nvml::MemoryInfo2{.total = 16ULL << 30U,
                                .used = static_cast<unsigned long long>(memory_in_use(device->uuid)) << 20U});
}
nvml::Return nvmlDeviceGetUtilizationRates(nvml::Device device, nvml::Utilisation* load) {
  return device->uuid.starts_with("MIG") ? nvml::kNotSupported
                                         : give(&load->gpu, number(device->uuid, "util"));
}
nvml::Return nvmlDeviceGetPowerUsage(nvml::Device device, unsigned* milliwatts) {
  return give(milliwatts, 1000 * number(device->uuid, "power"));
}
nvml::Return nvmlDeviceGetEnforcedPowerLimit(nvml::Device /*device*/, unsigned* milliwatts) {
  return give(milliwatts, 700000);
}
nvml::Return nvmlDeviceGetCurrentClocksThrottleReasons(nvml::Device device, unsigned long long* reasons) {
  return give(reasons, number(device->uuid, "slowed"));
}
nvml::Return nvmlDeviceGetPcieThroughput(nvml::Device /*device*/, int counter, unsigned* kibibytes) {
  return give(kibibytes, counter == nvml::kPcieSent ? 1024 : 2048);
}
nvml::Return nvmlDeviceGetComputeRunningProcesses_v3(nvml::Device device, unsigned* count,
                                                     nvml::ProcessInfo* infos) {
  return list(device, "process", count, infos);
}
nvml::Return nvmlDeviceGetMPSComputeRunningProcesses_v3(nvml::Device device, unsigned* count,
                                                        nvml::ProcessInfo* infos) {
  return list(device, "client", count, infos);
}

nvml::Return nvmlGpmQueryDeviceSupport(nvml::Device device, nvml::GpmSupport* support) {
  return give(&support->supported, device->capability >= 90);
}
nvml::Return nvmlGpmSampleAlloc(nvml::GpmSample* sample) { return give(sample, new nvml::OpaqueGpmSample); }
nvml::Return nvmlGpmSampleFree(nvml::GpmSample sample) {
  delete sample;
  return nvml::kSuccess;
}
nvml::Return nvmlGpmSampleGet(nvml::Device device, nvml::GpmSample sample) {
  return take(device->uuid, sample);
}
nvml::Return nvmlGpmMigSampleGet(nvml::Device card, unsigned instance, nvml::GpmSample sample) {
  return take("MIG-" + std::to_string(instance - 1) + card->uuid.substr(5), sample);
}
nvml::Return nvmlGpmMetricsGet(nvml::GpmQuery* query) {
  constexpr nvml::Return kInvalidArgument = 2;
  if (query->version != 1 || query->earlier->serial >= query->later->serial) return kInvalidArgument;
  for (unsigned i = 0; i < query->count; ++i) {
    nvml::GpmMetric& metric = query->metrics.at(i);
    metric.value = number(query->later->uuid, "gpm" + std::to_string(metric.id));
    metric.status = metric.value < 0 ? nvml::kNotSupported : nvml::kSuccess;
  }
  return nvml::kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
