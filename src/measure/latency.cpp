#include "measure/latency.h"

#include "base/error.h"

namespace gpuseat::measure {
namespace {

constexpr std::size_t kSmallCopyBytes = std::size_t{512} << 10U;
constexpr int kUsualMost = 4;

Ints doubling_up_to(int most) {
  Ints counts;
  for (int count = 1; count < most; count *= 2) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

LatencyRow measure_row(Bench& bench, const BenchOptions& request, const std::string& program,
                       Arrangement arrangement, int count) {
  const bool threads = arrangement <= Arrangement::kSameDevice;
  const launch::Launch& launch = bench.seat(threads ? 1 : count, threads ? length(bench.gpus()) : 1,
                                            arrangement == Arrangement::kMps ? MpsMode::kOn : MpsMode::kOff);
  Timers timers(launch,
                {program, kSmallCopyBytes, threads ? count : 1, arrangement == Arrangement::kSameDevice});
  const Ints all = first_numbers(length(launch.plan.seats));
  return {arrangement, timers.workers(), timers.time("launch", request.seconds, all),
          timers.time("to-host", request.seconds, all)};
}

void check_places(Latency& latency) {
  const LatencyRow& row = latency.rows.back();
  for (const Worker& worker : row.workers) {
    const Gpu& meant = latency.node.gpus[worker.meant_gpu];
    if (row.arrangement != Arrangement::kSameDevice && worker.gpu != worker.meant_gpu && !meant.uuid.empty())
      intern(latency.faults, sformat("work that was meant for GPU {} ran on {}", meant.label(), worker.uuid));
    if (worker.under_mps != (row.arrangement == Arrangement::kMps))
      intern(latency.faults,
             std::string(worker.under_mps ? "a process ran under MPS that should not have"
                                          : "CUDA does not confirm that a process ran under MPS"));
  }
}

}  // namespace

Latency measure_latency(const BenchOptions& request, std::optional<int> most, bool same_device) {
  Bench bench(request);
  const std::string program = find_probe(request.probe_directory, "gpuseat-timer");
  const int gpus = length(bench.gpus());
  const Ints counts = doubling_up_to(most.value_or(std::max(gpus, std::min(kUsualMost, bench.cores()))));
  const bool exclusive = std::any_of(bench.gpus().begin(), bench.gpus().end(), [&](int at) {
    return bench.node().gpus[at].mode == gpu::ComputeMode::kExclusive;
  });
  std::vector arrangements{Arrangement::kThreads,
                           same_device ? Arrangement::kSameDevice : Arrangement::kProcesses};
  if (!same_device && bench.has_mps()) arrangements.push_back(Arrangement::kMps);
  if (!same_device && !bench.has_mps())
    request.say("warning", "MPS is missing, so its rows are left out; see `gpuseat doctor`");

  Latency latency{bench.node(), gpus};
  for (const Arrangement arrangement : arrangements) {
    for (const int count : counts) {
      if ((arrangement == Arrangement::kProcesses && exclusive && count > gpus) ||
          (arrangement == Arrangement::kMps && count > bench.client_limit())) {
        request.say("note", sformat("{} processes are more than the GPUs take {} MPS", count,
                                    arrangement == Arrangement::kMps ? "under" : "without"));
        break;
      }
      latency.rows.push_back(measure_row(bench, request, program, arrangement, count));
      check_places(latency);
    }
  }
  return latency;
}

}  // namespace gpuseat::measure
