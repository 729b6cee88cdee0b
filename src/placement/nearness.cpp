#include "placement/nearness.h"

#include <climits>
#include <tuple>

namespace gpuseat::placement {
namespace {

constexpr int kOtherSocket = 10000;
constexpr int kOtherNuma = 100;

/// The position of a GPU's first near core, or the number of cores if it has none.
int first_near_core(const Node& node, const Gpu& gpu) {
  const auto near = [&](const Core& core) { return core.cpus.intersects(gpu.at.near_cpus); };
  return static_cast<int>(std::find_if(node.cores.begin(), node.cores.end(), near) - node.cores.begin());
}

int distance_between(const Node& node, const Core& one, const Core& other) {
  return 2 * node.numa_distance(one.numa, other.numa) + (one.package == other.package ? 1 : 2);
}

bool same_place(const Core& one, const Core& other) {
  return one.numa == other.numa && one.package == other.package;
}

}  // namespace

std::vector<Core> cores_within(const Node& node, const IdSet& cpus) {
  std::vector<Core> cores;
  cores.reserve(node.cores.size());
  for (const Core& core : node.cores) {
    if (core.cpus.intersects(cpus)) cores.push_back({core.cpus & cpus, core.package, core.numa, core.cache});
  }
  return cores;
}

IdSet near_cpus(const Node& node, const Ints& gpus) {
  if (gpus.empty()) return node.cpus();
  IdSet cpus;
  for (const int gpu : gpus) cpus |= node.gpus[gpu].at.near_cpus;
  return cpus;
}

Ints distances_to(const Node& node, const IdSet& near, const std::vector<Core>& cores) {
  std::vector<const Core*> homes;
  for (const Core& core : node.cores) {
    if ((homes.empty() || !same_place(core, *homes.back())) && core.cpus.intersects(near))
      homes.push_back(&core);
  }
  Ints distances;
  distances.reserve(cores.size());
  const Core* previous = nullptr;
  int far = 0;
  for (const Core& core : cores) {
    if (previous == nullptr || !same_place(core, *previous)) {
      far = INT_MAX / 2;
      for (const Core* home : homes) far = std::min(far, distance_between(node, *home, core));
    }
    previous = &core;
    distances.push_back(core.cpus.intersects(near) ? 0 : far);
  }
  return distances;
}

Groups group_by_nearness(const Node& node, const std::vector<Ints>& gpu_sets,
                         const std::vector<Core>& cores) {
  Groups groups;
  std::vector<IdSet> nears;
  for (int set = 0; set < length(gpu_sets); ++set) {
    const bool as_before = set > 0 && gpu_sets[set] == gpu_sets[set - 1];
    groups.group_of.push_back(as_before ? groups.group_of.back()
                                        : intern(nears, near_cpus(node, gpu_sets[set])));
  }
  for (const IdSet& near : nears) groups.distances.push_back(distances_to(node, near, cores));
  return groups;
}

int gap_between(const Core& one, const Core& other) {
  return (one.package != other.package ? kOtherSocket : 0) + (one.numa != other.numa ? kOtherNuma : 0) +
         (one.cache != other.cache ? 1 : 0);
}

int gap_between(const Node& node, const Gpu& one, const Gpu& other) {
  constexpr int kDeepestSwitch = 8;
  if (one.at.pci == other.at.pci) return 0;
  if (one.at.near_cpus == other.at.near_cpus)
    return 1 + std::max(0, kDeepestSwitch - shared_bridges(one.at, other.at));
  const int first = first_near_core(node, one);
  const int second = first_near_core(node, other);
  if (std::max(first, second) == length(node.cores)) return kOtherSocket;
  return kOtherNuma + gap_between(node.cores[first], node.cores[second]);
}

Ints in_order_of_cores(const Node& node, Ints gpus) {
  std::vector<std::tuple<int, int, int, int>> keys(node.gpus.size());
  for (const int gpu : gpus) {
    const IdSet& near = node.gpus[gpu].at.near_cpus;
    keys[gpu] = {first_near_core(node, node.gpus[gpu]), near.first(), near.count(), gpu};
  }
  std::sort(gpus.begin(), gpus.end(), [&](int one, int other) { return keys[one] < keys[other]; });
  return gpus;
}

}  // namespace gpuseat::placement
