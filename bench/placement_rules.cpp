// Checks the placement rules on every GPU node in a directory of hwloc XML files, beside the usual wrapper:
// GPU = rank modulo GPUs, and cores in equal blocks.
#include <cstdio>
#include <random>

#include "os/files.h"
#include "support/rules.h"
#include "support/scene.h"
#include "topology/discovery.h"

namespace {

using namespace gpuseat;

struct Tally {
  int plans = 0;
  int broken = 0;
  long ranks = 0;
  long near = 0;
  long near_by_wrapper = 0;
};

/// The whole node, each half, every third core, one thread of each core, and a random part.
std::vector<IdSet> cpusets(const Node& node) {
  std::vector<IdSet> sets(6);
  std::mt19937 random(1);  // NOLINT(cert-msc*): the same sets in every run
  for (int core = 0; core < length(node.cores); ++core) {
    const IdSet& cpus = node.cores[core].cpus;
    sets[0] |= cpus;
    sets[2 * core < length(node.cores) ? 1 : 2] |= cpus;
    if (core % 3 == 0) sets[3] |= cpus;
    sets[4].add(cpus.first());
    if (random() % 4 == 0) sets[5] |= cpus;
  }
  if (node.cores.empty()) return {IdSet()};
  return filtered(sets, [](const IdSet& set) { return !set.empty(); });
}

void count_near(const Plan& plan, const Ints& gpus, Tally& tally) {
  const auto cores = filtered(
      plan.node.cores, [&](const Core& core) { return core.cpus.intersects(plan.allocation.cores.pool); });
  const int ranks = length(plan.seats);
  for (int rank = 0; rank < ranks && !cores.empty(); ++rank) {
    const int first = rank * length(cores) / ranks;
    const IdSet& near = plan.node.gpus[gpus[rank % length(gpus)]].at.near_cpus;
    const auto block = cores.begin() + first;
    const auto is_near = [&](const Core& core) { return core.cpus.intersects(near); };
    tally.near_by_wrapper += std::any_of(block, block + std::max(1, length(cores) / ranks), is_near) ? 1 : 0;
    tally.near += plan.seats[rank].near_cores > 0 ? 1 : 0;
    ++tally.ranks;
  }
}

void sweep(const std::string& name, const Node& node, Tally& tally) {
  const Ints gpus = test::Scene{node}.plan().allocation.gpus.positions();
  for (const IdSet& pool : cpusets(node)) {
    for (int ranks = 1; ranks <= 2 * node.cores_touching(pool) + length(gpus) + 1; ++ranks) {
      const Plan plan = test::plan_for(node, ranks, pool, gpus);
      const Strings wrong = test::violations(plan);
      if (!wrong.empty())
        std::puts(sformat("{}, {} ranks on {}: {}", name, ranks, pool.list(), join(wrong, "; ")).c_str());
      ++tally.plans;
      tally.broken += wrong.empty() ? 0 : 1;
      count_near(plan, gpus, tally);
    }
  }
}

int sweep_directory(const std::string& directory) {
  Tally tally;
  int nodes = 0;
  for (const std::string& name : os::list_directory(directory)) {
    if (!name.ends_with(".xml")) continue;
    const Node node = topology::discover({sformat("{}/{}", directory, name), false});
    if (node.gpus.empty()) continue;
    sweep(name, node, tally);
    ++nodes;
  }
  if (nodes == 0)
    throw Error("no node with GPUs is in " + quoted(directory), "name a directory of hwloc XML files");
  const double percent = 100.0 / static_cast<double>(std::max(tally.ranks, 1L));
  std::puts(sformat("{} GPU nodes, {} plans, {} with a violation\n"
                    "ranks with a core near their GPU: {:.1f}% with gpuseat, {:.1f}% with rank modulo GPUs",
                    nodes, tally.plans, tally.broken, static_cast<double>(tally.near) * percent,
                    static_cast<double>(tally.near_by_wrapper) * percent)
                .c_str());
  return tally.broken == 0 ? 0 : 1;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    return sweep_directory(count > 1 ? arguments[1] : "examples");
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 2;
  }
}
