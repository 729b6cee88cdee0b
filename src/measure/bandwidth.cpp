#include "measure/bandwidth.h"

#include <cmath>
#include <map>

#include "measure/timing.h"
#include "os/files.h"
#include "placement/nearness.h"

namespace gpuseat::measure {
namespace {

constexpr std::size_t kCopyBytes = 64 * os::kMebibyte;
constexpr double kSharedBelow = 0.75;
constexpr int kTries = 3;

double rate(Timers& timers, std::string_view call, double seconds, const Ints& ranks) {
  return timers.time(call, seconds, ranks).calls_per_second * kCopyBytes / 1e9;
}

Rates rates(Timers& timers, double seconds, const Ints& ranks) {
  return {rate(timers, "to-device", seconds, ranks), rate(timers, "to-host", seconds, ranks)};
}

/// The job's CPUs, by the NUMA node that is theirs.
std::map<int, IdSet> cpus_by_numa(const Plan& plan) {
  std::map<int, IdSet> cpus;
  for (const Core& core : placement::cores_within(plan.node, plan.allocation.cores.pool)) {
    if (core.numa >= 0) cpus[core.numa] |= core.cpus;
  }
  return cpus;
}

}  // namespace

std::vector<SharedLink> find_shared_links(const Ints& gpus,
                                          const std::function<double(const Ints&)>& rate_of) {
  // A pause of the machine only ever lowers a rate, so the best of a few tries is the true one.
  const auto best_rate = [&](const Ints& ranks, double enough) {
    double best = 0;
    for (int tries = 0; tries < kTries && best < enough; ++tries) best = std::max(best, rate_of(ranks));
    return best;
  };
  std::vector<double> alone;
  for (const int rank : first_numbers(length(gpus))) alone.push_back(best_rate({rank}, HUGE_VAL));
  std::vector<SharedLink> links;
  for (int one = 0; one < length(gpus); ++one) {
    for (int other = one + 1; other < length(gpus); ++other) {
      const double apart = alone[one] + alone[other];
      const double together = best_rate({one, other}, kSharedBelow * apart);
      if (together < kSharedBelow * apart) links.push_back({{gpus[one], gpus[other]}, apart, together});
    }
  }
  return links;
}

Bandwidth measure_bandwidth(const BenchOptions& request) {
  Bench bench(request);
  const Timers::Setup setup{find_probe(request.probe_directory, "gpuseat-timer"), kCopyBytes};
  const Ints all = first_numbers(length(bench.gpus()));
  const launch::Launch& seated = bench.seat(length(all), 1, MpsMode::kOff);
  Bandwidth found{bench.node()};
  for (const auto& [numa, cpus] : cpus_by_numa(seated.plan)) {
    launch::Launch moved = seated;
    moved.plan.allocation.cores.keep = false;
    for (Seat& seat : moved.plan.seats) {
      seat.cpus = cpus;
      seat.numa = IdSet::range(numa, numa);
    }
    Timers timers(moved, setup);
    for (const int rank : all) {
      const int gpu = moved.plan.seats[rank].gpus.front();
      found.routes.push_back({numa, gpu, found.node.gpus[gpu].at.near_cpus.intersects(cpus),
                              rates(timers, request.seconds, {rank})});
    }
    if (all.size() > 1)
      found.routes.push_back({numa, std::nullopt, false, rates(timers, request.seconds, all)});
  }
  if (all.size() < 2) return found;
  Timers timers(seated, setup);
  found.routes.push_back({std::nullopt, std::nullopt, true, rates(timers, request.seconds, all)});
  Ints gpus;
  for (const Seat& seat : seated.plan.seats) gpus.push_back(seat.gpus.front());
  found.shared_links = find_shared_links(
      gpus, [&](const Ints& ranks) { return rate(timers, "to-device", request.seconds, ranks); });
  return found;
}

}  // namespace gpuseat::measure
