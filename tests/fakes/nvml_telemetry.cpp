// The stand-in NVML's readings; the build without this file stands for an old driver. They come from the file
// that FAKE_NVML_STATE names, read anew at each call, with a line for each GPU:
//
//     UUID KEY=VALUE ...
//
// The keys are util, memory (MiB), power (W), slowed (NVML's bits), gpmID for GPM's metric ID, gpm (the
// status of its calls), lost, unified (it has no memory of its own), and process=PID:MIB and client=PID:MIB,
// which may repeat. A number that is left out is 0.
//
// With busy=DIR, each running process that a file there is named after is a client. The GPM metric that
// counter=ID names then follows curve=COUNT:PERCENT,... for the number of them that are not stopped, or
// curveSHARE=... if they have that share. A count takes the value of the next one that is listed. With
// connecting=1 they hold only the few MiB of a context that is not yet made.
#include <csignal>
#include <filesystem>
#include <vector>

#include "nvml_device.h"

struct nvml::OpaqueGpmSample {
  std::string uuid;
  int serial = 0;
};

namespace {

struct Client {
  std::string pid;
  bool stopped;
};

/// The value in a line of /proc/PID/status, or nothing for a process that has gone.
std::string status_value(const std::string& status, const std::string& name) {
  const std::size_t at = status.find("\n" + name + ":");
  std::string value;
  if (at != std::string::npos) std::istringstream(status.substr(at + name.size() + 2)) >> value;
  return value;
}

std::vector<Client> busy_clients(const State& state) {
  std::vector<Client> clients;
  if (!state.contains("busy")) return clients;
  for (const auto& file : std::filesystem::directory_iterator(state.find("busy")->second)) {
    const std::string pid = file.path().filename();
    std::string status;
    std::getline(std::ifstream("/proc/" + pid + "/status"), status, '\0');
    const std::string letter = status_value(status, "State");
    if (letter.empty() || letter == "Z" || letter == "X") continue;
    // One that waits for a core stops only once it gets it, but does no more work before that either.
    const auto pending = std::stoull(status_value(status, "ShdPnd"), nullptr, 16);
    clients.push_back({pid, letter == "T" || (pending & (1ULL << (SIGSTOP - 1))) != 0});
  }
  return clients;
}

double activity(const State& state) {
  int awake = 0;
  std::string key = "curve";
  for (const Client& client : busy_clients(state)) {
    awake += client.stopped ? 0 : 1;
    std::ifstream variables("/proc/" + client.pid + "/environ");
    for (std::string entry; std::getline(variables, entry, '\0');) {
      const std::string own = "curve" + entry.substr(entry.find('=') + 1);
      if (entry.starts_with("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=") && state.contains(own)) key = own;
    }
  }
  std::istringstream points(state.find(key)->second);
  int count = 0;
  double percent = 0;
  for (char mark = 0; count < awake && points >> count >> mark >> percent;) points >> mark;
  return percent;
}

nvml::Return list(nvml::Device device, const std::string& key, unsigned* count, nvml::ProcessInfo* infos) {
  State state = state_of(device->uuid);
  for (const Client& client : busy_clients(state))
    state.emplace("client", client.pid + (state.contains("connecting") ? ":14" : ":500"));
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
    if (number(query->later->uuid, "counter") == metric.id)
      metric.value = activity(state_of(query->later->uuid));
    metric.status = metric.value < 0 ? nvml::kNotSupported : nvml::kSuccess;
  }
  return nvml::kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
