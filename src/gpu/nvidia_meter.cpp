#include <algorithm>
#include <cmath>

#include "base/lists.h"
#include "gpu/nvml_library.h"
#include "gpu/telemetry.h"
#include "os/descriptor.h"
#include "os/files.h"
#include "os/process.h"

namespace gpuseat::gpu {
namespace {

constexpr auto kGpmMetrics = std::to_array<std::pair<Quantity, unsigned>>({
    {kSm, nvml::kGpmSm},
    {kOccupancy, nvml::kGpmOccupancy},
    {kFp32, nvml::kGpmFp32},
    {kFp64, nvml::kGpmFp64},
    {kTensor, nvml::kGpmTensor},
    {kBandwidth, nvml::kGpmBandwidth},
    {kPcieIn, nvml::kGpmPcieReceived},
    {kPcieOut, nvml::kGpmPcieSent},
});
/// The driver renews its counters ten times a second.
constexpr double kShortestGpmSeconds = 0.1;
constexpr std::string_view kServerName = "nvidia-cuda-mps";  // as the kernel cuts it

using CounterSample = std::unique_ptr<nvml::OpaqueGpmSample, nvml::Return (*)(nvml::GpmSample)>;
using ListProcesses = decltype(nvml::Functions::processes);

template <typename Function>
Function newest(Function newer, Function older) {
  return newer != nullptr ? newer : older;
}

double mebibytes(unsigned long long bytes) { return static_cast<double>(bytes) / os::kMebibyte; }

std::optional<double> value_of(const nvml::GpmMetric& metric) {
  const bool is_sound = metric.status == nvml::kSuccess && std::isfinite(metric.value) && metric.value >= 0;
  return is_sound ? std::optional(metric.value) : std::nullopt;
}

/// NVML lists an MPS server like any other process.
void mark_server(std::vector<Process>& processes) {
  Process* unseen = nullptr;
  for (Process& process : processes) {
    if (process.role != Role::kPlain) continue;
    const auto status = os::process_status(process.pid);
    if (status && status->name == kServerName) process.role = Role::kServer;
    if (!status && (unseen == nullptr || process.memory_mib < unseen->memory_mib)) unseen = &process;
  }
  const auto some = [&](Role role) {
    return std::any_of(processes.begin(), processes.end(),
                       [&](const Process& one) { return one.role == role; });
  };
  // In a container the names are out of sight, but clients have a server, which holds little memory.
  if (unseen != nullptr && some(Role::kClient) && !some(Role::kServer)) unseen->role = Role::kServer;
}

class NvidiaMeter : public Meter {
 public:
  NvidiaMeter(std::shared_ptr<const Library> library, NvidiaTarget target)
      : library_(std::move(library)), api_(library_->api()), target_(std::move(target)) {
    found_ = library_->ready() ? status_of(api_.by_uuid, target_.uuid.c_str(), &device_) : library_->status();
    if (found_ != nvml::kSuccess) return;
    card_ = device_;
    if (is_instance()) call(api_.by_uuid, target_.card_uuid.c_str(), &card_);
    if (target_.detail != Detail::kProcesses) gpm_ = start_gpm();
  }

  Reading read() override {
    Reading reading;
    const nvml::Return status = found_ == nvml::kSuccess ? read_memory(reading) : found_;
    if (found_ != nvml::kSuccess || status == nvml::kGpuIsLost)
      return {.problem = failure_text(status), .lost = status == nvml::kGpuIsLost};
    read_processes(reading);
    if (nvml::Utilisation load{}; call(api_.utilisation, device_, &load))
      reading.values[kUtilisation] = load.gpu;
    if (target_.detail == Detail::kProcesses) return reading;
    const nvml::Return gpm = gpm_ == nvml::kSuccess ? read_gpm(reading) : gpm_;
    read_plain(reading.values);
    if (gpm != nvml::kSuccess) {
      reading.problem = sformat(
          "{}, since SM activity needs GPM (Hopper or later) and {}",
          reading.values[kUtilisation] ? "only plain utilisation" : "no measure of load", failure_text(gpm));
    }
    return reading;
  }

 private:
  [[nodiscard]] bool is_instance() const { return !target_.card_uuid.empty(); }

  [[nodiscard]] nvml::Return take(const CounterSample& sample) const {
    return is_instance() ? status_of(api_.gpm_instance_sample, card_, target_.instance, sample.get())
                         : status_of(api_.gpm_sample, device_, sample.get());
  }

  nvml::Return start_gpm() {
    nvml::GpmSupport support;
    if (const auto status = status_of(api_.gpm_support, card_, &support); status != nvml::kSuccess)
      return status;
    if (support.supported == 0 || api_.gpm_free == nullptr) return nvml::kNotSupported;
    for (CounterSample* sample : {&earlier_, &later_}) {
      nvml::GpmSample raw = nullptr;
      if (const auto status = status_of(api_.gpm_allocate, &raw); status != nvml::kSuccess) return status;
      *sample = CounterSample(raw, api_.gpm_free);
    }
    // A profiler may hold the counters now and let go later.
    has_earlier_ = take(earlier_) == nvml::kSuccess;
    since_earlier_ = {};
    return nvml::kSuccess;
  }

  nvml::Return read_gpm(Reading& reading) {
    if (has_earlier_ && since_earlier_.seconds() < kShortestGpmSeconds) return nvml::kSuccess;
    const nvml::Return taken = take(later_);
    std::swap(earlier_, later_);
    since_earlier_ = {};
    if (!std::exchange(has_earlier_, taken == nvml::kSuccess) || taken != nvml::kSuccess) return taken;

    nvml::GpmQuery query{.count = kGpmMetrics.size() + 1, .earlier = later_.get(), .later = earlier_.get()};
    for (std::size_t i = 0; i < kGpmMetrics.size(); ++i) query.metrics.at(i).id = kGpmMetrics.at(i).second;
    query.metrics.at(kGpmMetrics.size()).id = nvml::kGpmFp16;
    if (const auto status = status_of(api_.gpm_metrics, &query); status != nvml::kSuccess) return status;
    for (std::size_t i = 0; i < kGpmMetrics.size(); ++i)
      reading.values.at(kGpmMetrics.at(i).first) = value_of(query.metrics.at(i));
    reading.fp16_percent = value_of(query.metrics.at(kGpmMetrics.size()));
    return query.metrics.front().status;
  }

  nvml::Return read_memory(Reading& reading) const {
    Values& values = reading.values;
    nvml::MemoryInfo2 memory;
    nvml::Return status = status_of(api_.memory2, device_, &memory);
    if (nvml::MemoryInfo older{}; status != nvml::kSuccess) {
      status = memory_of(api_, device_, older);
      memory = {.total = older.total, .used = older.used};
    }
    if (status != nvml::kSuccess) return status;
    values[kMemoryUsed] = mebibytes(memory.used);
    values[kMemoryTotal] = mebibytes(memory.total);
    reading.driver_mib = mebibytes(memory.reserved);
    return status;
  }

  void read_plain(Values& values) const {
    if (unsigned milliwatts = 0; call(api_.power, card_, &milliwatts)) values[kPower] = milliwatts / 1e3;
    if (unsigned milliwatts = 0; call(api_.power_limit, card_, &milliwatts))
      values[kPowerLimit] = milliwatts / 1e3;
    if (unsigned long long why = 0; call(newest(api_.slowdowns, api_.older_slowdowns), card_, &why)) {
      values[kSlowedByPower] = (why & nvml::kSlowedByPower) != 0 ? 100 : 0;
      values[kSlowedByHeat] = (why & nvml::kSlowedByHeat) != 0 ? 100 : 0;
      values[kSlowedByHardware] = (why & nvml::kSlowedByHardware) != 0 ? 100 : 0;
    }
    if (target_.detail != Detail::kAll || values[kPcieIn]) return;
    if (unsigned kib = 0; call(api_.pcie, device_, nvml::kPcieReceived, &kib)) values[kPcieIn] = kib / 1024.0;
    if (unsigned kib = 0; call(api_.pcie, device_, nvml::kPcieSent, &kib)) values[kPcieOut] = kib / 1024.0;
  }

  [[nodiscard]] std::optional<std::vector<Process>> list(ListProcesses function, Role role) const {
    std::vector<nvml::ProcessInfo> infos(64);
    auto count = static_cast<unsigned>(infos.size());
    nvml::Return status = status_of(function, device_, &count, infos.data());
    if (status == nvml::kInsufficientSize) {
      infos.resize(count *= 2);  // more may start meanwhile
      status = function(device_, &count, infos.data());
    }
    if (status != nvml::kSuccess) return std::nullopt;
    infos.resize(count);
    std::vector<Process> processes;
    for (const nvml::ProcessInfo& info : infos) {
      processes.push_back({static_cast<int>(info.pid), role});
      if (info.memory != nvml::kUnknownSize) processes.back().memory_mib = mebibytes(info.memory);
    }
    return processes;
  }

  void read_processes(Reading& reading) const {
    auto processes = list(newest(api_.processes, api_.older_processes), Role::kPlain);
    if (!processes) return;
    if (const auto clients = list(newest(api_.clients, api_.older_clients), Role::kClient)) {
      for (const Process& client : *clients) {
        const auto same = [&](const Process& process) { return process.pid == client.pid; };
        const auto twin = std::find_if(processes->begin(), processes->end(), same);
        if (twin != processes->end()) processes->erase(twin);
      }
      append(*processes, *clients);
      reading.values[kClients] = length(*clients);
    }
    mark_server(*processes);
    reading.values[kProcesses] = std::count_if(processes->begin(), processes->end(),
                                               [](const Process& one) { return one.role != Role::kServer; });
    reading.processes = std::move(processes);
  }

  std::shared_ptr<const Library> library_;
  const nvml::Functions& api_;
  NvidiaTarget target_;
  nvml::Device device_ = nullptr;
  nvml::Device card_ = nullptr;
  nvml::Return found_ = nvml::kSuccess;
  nvml::Return gpm_ = nvml::kSuccess;
  CounterSample earlier_{nullptr, nullptr};
  CounterSample later_{nullptr, nullptr};
  bool has_earlier_ = false;
  os::Stopwatch since_earlier_;
};

}  // namespace

std::unique_ptr<Meter> nvidia_meter(std::shared_ptr<const Library> library, NvidiaTarget target) {
  return std::make_unique<NvidiaMeter>(std::move(library), std::move(target));
}

}  // namespace gpuseat::gpu
