#include <map>

#include "report/table.h"
#include "report/top_views.h"

namespace gpuseat::report {
namespace {

using Labels = std::vector<std::pair<std::string_view, std::string>>;

constexpr double kFromPercent = 0.01;
constexpr double kFromMebibytes = 1 << 20;
constexpr int kLongestLabel = 128;

struct CardSeries {
  gpu::Quantity metric;
  std::string_view name;
  double scale;
  std::string_view help;
};

constexpr auto kCardSeries = std::to_array<CardSeries>({
    {gpu::kUtilisation, "utilisation_ratio", kFromPercent, "Part of the time in which any kernel ran."},
    {gpu::kSm, "sm_active_ratio", kFromPercent, "Part of the multiprocessors that had work."},
    {gpu::kOccupancy, "sm_occupancy_ratio", kFromPercent, "Part of the room for threads that was filled."},
    {gpu::kFp32, "fp32_active_ratio", kFromPercent, "Use of the single-precision units."},
    {gpu::kFp64, "fp64_active_ratio", kFromPercent, "Use of the double-precision units."},
    {gpu::kTensor, "tensor_active_ratio", kFromPercent, "Use of the tensor cores."},
    {gpu::kBandwidth, "memory_bandwidth_ratio", kFromPercent, "Use of the memory's bandwidth."},
    {gpu::kMemoryUsed, "memory_used_bytes", kFromMebibytes, "Memory in use."},
    {gpu::kMemoryTotal, "memory_size_bytes", kFromMebibytes, "Memory in all."},
    {gpu::kPcieIn, "pcie_in_bytes_per_second", kFromMebibytes, "Traffic to the GPU."},
    {gpu::kPcieOut, "pcie_out_bytes_per_second", kFromMebibytes, "Traffic from the GPU."},
    {gpu::kPower, "power_watts", 1, "Power drawn."},
    {gpu::kPowerLimit, "power_limit_watts", 1, "The most power that it may draw."},
    {gpu::kSlowedByPower, "throttled_by_power", kFromPercent, "1 while its power limit slows it."},
    {gpu::kSlowedByHeat, "throttled_by_heat", kFromPercent, "1 while heat slows it."},
    {gpu::kSlowedByHardware, "throttled_by_hardware", kFromPercent, "1 while a hardware brake slows it."},
    {gpu::kProcesses, "processes", 1, "Processes on it, without MPS servers."},
    {gpu::kClients, "mps_clients", 1, "Processes that use it through MPS."},
});

/// One bad byte would make node_exporter drop the whole file.
std::string label_value(const std::string& text) {
  const std::string whole = printable(text);
  const std::string cut = display_width(whole) > kLongestLabel ? fitted(whole, kLongestLabel) : whole;
  return replaced(replaced(cut, "\\", "\\\\"), "\"", "\\\"");
}

/// Gauges, grouped by name as the format demands.
class Exposition {
 public:
  /// Values with the same labels add up, since no series may appear twice. An unknown one is left out.
  void add(std::string_view name, std::string_view help, const Labels& labels, std::optional<double> value) {
    if (!value) return;
    Strings pairs;
    for (const auto& [key, text] : labels) pairs.push_back(sformat("{}=\"{}\"", key, label_value(text)));
    Family& family = families_[sformat("gpuseat_{}", name)];
    family.help = help;
    family.series[pairs.empty() ? "" : "{" + join(pairs, ",") + "}"] += *value;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    for (const auto& [name, family] : families_) {
      text += sformat("# HELP {0} {1}\n# TYPE {0} gauge\n", name, family.help);
      for (const auto& [labels, value] : family.series)
        text += sformat("{}{} {:.14g}\n", name, labels, value);
    }
    return text;
  }

 private:
  struct Family {
    std::string_view help;
    std::map<std::string, double> series;
  };

  std::map<std::string, Family> families_;
};

/// Arguments can hold secrets, and these series leave the machine.
std::string program_in(const std::string& command) {
  const bool is_quoted = command.starts_with('\'');
  const std::string path =
      is_quoted ? command.substr(1, command.find('\'', 1) - 1) : command.substr(0, command.find(' '));
  return path.substr(path.rfind('/') + 1);
}

void add_card(Exposition& series, const monitor::GpuView& view) {
  const Labels card{{"gpu", view.gpu.label()}};
  series.add("gpu_info", "Always 1. The labels say which GPU it is.",
             {card[0], {"uuid", view.gpu.uuid}, {"model", view.gpu.model}, {"pci", view.gpu.at.pci}}, 1);
  series.add("gpu_up", "1 if its driver answers.", card, view.values[gpu::kMemoryTotal] ? 1 : 0);
  for (const auto& [metric, name, scale, help] : kCardSeries) {
    if (const auto value = view.values.at(metric))
      series.add(sformat("gpu_{}", name), help, card, *value * scale);
  }
  for (const monitor::ProcessView& process : view.processes.value_or(std::vector<monitor::ProcessView>())) {
    if (process.on_gpu.role == gpu::Role::kServer) continue;
    const Labels labels{card[0], {"user", process.user}, {"job_id", process.job}, {"command", process.name}};
    series.add("job_processes", "A job's processes on a GPU.", labels, 1);
    series.add("job_mps_clients", "Those of them that use MPS.", labels,
               process.on_gpu.role == gpu::Role::kClient ? 1 : 0);
    if (const auto memory = process.on_gpu.memory_mib)
      series.add("job_memory_used_bytes", "Their memory on the GPU.", labels, *memory * kFromMebibytes);
  }
}

void add_turns(Exposition& series, const monitor::Snapshot& node) {
  for (const monitor::GpuView& view : node.gpus) {
    const Labels card{{"gpu", view.gpu.label()}};
    double reserved = 0;
    double background = 0;
    double lent = 0;
    for (const monitor::Claim& holder : view.holders) {
      const Labels labels{
          card[0], {"user", holder.user}, {"job_id", holder.id}, {"command", program_in(holder.command)}};
      series.add("holder_gpu_ratio", "The part of a GPU that a reservation holds.", labels, holder.gpus);
      series.add("holder_start_time_seconds", "When it got that, in seconds since 1970.", labels,
                 holder.since);
      series.add("holder_lent_seconds", "For how long it has lent that to background work.", labels,
                 holder.lent_seconds);
      (holder.background ? background : reserved) += holder.gpus;
      lent += holder.lent ? holder.gpus : 0;
    }
    series.add("gpu_reserved_ratio", "The part of it that is reserved.", card, reserved);
    series.add("gpu_background_ratio", "The part of it that background work has.", card, background);
    series.add("gpu_lent_ratio", "The part of it that idle holders have lent.", card, lent);
    series.add("gpu_reserved_but_idle", "1 while it is reserved and does no work.", card,
               view.idle_seconds ? 1 : 0);
    series.add("gpu_used_but_not_reserved", "1 while someone uses it who has not reserved it.", card,
               view.has_unreserved_use() ? 1 : 0);
    series.add("gpu_waiters", "Waiting requests for which it would do.", card, length(view.waiters));
  }
  series.add("queue_waiters", "Requests that wait for GPUs.", {}, length(node.waiters));
  double longest = 0;
  for (const monitor::Claim& waiter : node.waiters) {
    // By user alone: a queue of thousands of jobs must not make as many series.
    series.add("user_waiters", "A user's requests that wait.", {{"user", waiter.user}}, 1);
    series.add("user_waiting_gpus", "The GPUs that they ask for.", {{"user", waiter.user}}, waiter.gpus);
    longest = std::max(longest, node.time - waiter.since);
  }
  series.add("queue_longest_wait_seconds", "How long the oldest of them has waited.", {}, longest);
}

}  // namespace

std::string top_prometheus(const monitor::Snapshot& node) {
  Exposition series;
  series.add("sample_time_seconds", "When these figures were read, in seconds since 1970.", {}, node.time);
  series.add("gpus", "The GPUs that were found.", {}, length(node.gpus));
  for (const monitor::GpuView& view : node.gpus) add_card(series, view);
  if (node.ledger_problem.empty()) add_turns(series, node);
  return series.text();
}

}  // namespace gpuseat::report
