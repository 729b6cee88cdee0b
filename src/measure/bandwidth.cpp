#include "measure/bandwidth.h"

#include <map>

#include "measure/timing.h"
#include "os/files.h"
#include "placement/nearness.h"

namespace gpuseat::measure {
namespace {

constexpr std::size_t kCopyBytes = 64 * os::kMebibyte;
constexpr double kSharedBelow = 0.75;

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

void find_shared_links(Bandwidth& found, const Plan& plan, Timers& timers, double seconds) {
  std::vector<double> alone;
  for (int rank = 0; rank < length(plan.seats); ++rank)
    alone.push_back(rate(timers, "to-device", seconds, {rank}));
  for (int one = 0; one < length(alone); ++one) {
    for (int other = one + 1; other < length(alone); ++other) {
      const SharedLink pair{{plan.seats[one].gpus.front(), plan.seats[other].gpus.front()},
                            alone[one] + alone[other],
                            rate(timers, "to-device", seconds, {one, other})};
      if (pair.together < kSharedBelow * pair.apart) found.shared_links.push_back(pair);
    }
  }
}

}  // namespace

Bandwidth measure_bandwidth(const Request& request) {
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
  find_shared_links(found, seated.plan, timers, request.seconds);
  return found;
}

}  // namespace gpuseat::measure
