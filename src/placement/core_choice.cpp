#include "placement/core_choice.h"

#include "base/error.h"
#include "placement/dealer.h"
#include "placement/nearness.h"

namespace gpuseat::placement {
namespace {

Ints ranks_in_order_of_gpus(const Node& node, const GpuSets& gpus) {
  const Ints row = in_order_of_cores(node, first_numbers(length(node.gpus)));
  Ints place(row.size());
  for (int i = 0; i < length(row); ++i) place[row[i]] = i;
  const auto key = [&](int rank) { return gpus[rank].empty() ? 0 : place[gpus[rank].front()]; };
  Ints ranks = first_numbers(length(gpus));
  std::stable_sort(ranks.begin(), ranks.end(), [&](int one, int other) { return key(one) < key(other); });
  return ranks;
}

/// For a GPU with no near core in the pool, the nearest cores count as near.
void count_nearest_as_near(Distances& distances) {
  for (Ints& row : distances) {
    const int nearest = *std::min_element(row.begin(), row.end());
    for (int& distance : row) distance -= nearest;
  }
}

/// Ranks that got no near core of their own double up on the least used ones.
void share_near_cores(std::vector<Ints>& hands, const std::vector<CoreClaim>& claims,
                      const Distances& distances) {
  Ints loads(distances.front().size());
  for (const Ints& hand : hands) {
    for (const int core : hand) ++loads[core];
  }
  for (int claim = 0; claim < length(claims); ++claim) {
    if (!hands[claim].empty()) continue;
    const Ints& row = distances[claims[claim].group];
    int best = position(row, 0);
    for (int core = best; core < length(row); ++core) {
      if (row[core] == 0 && loads[core] < loads[best]) best = core;
    }
    hands[claim].push_back(best);
    ++loads[best];
  }
}

}  // namespace

CoreBudget core_budget(int cores, int ranks, std::optional<int> cores_per_rank) {
  if (cores > 0 && ranks > cores) return {1, {ranks / cores, ranks % cores}};
  return {cores_per_rank.value_or(cores / ranks), {}};
}

std::vector<Ints> divide_cores(const Node& node, const std::vector<Core>& cores, const GpuSets& gpus,
                               std::optional<int> cores_per_rank, bool near_only) {
  const int ranks = length(gpus);
  if (cores_per_rank && *cores_per_rank * ranks > length(cores)) {
    throw Error(sformat("--cores-per-rank {} for {} needs {} cores, and the job has {} here", *cores_per_rank,
                        counted(ranks, "rank"), *cores_per_rank * ranks, cores.size()),
                "ask for fewer, or leave it out for an equal part");
  }
  Groups groups = group_by_nearness(node, gpus, cores);
  const CoreBudget budget = core_budget(length(cores), ranks, cores_per_rank);
  Pool pool{std::move(groups.distances), budget.supply,
            [&](int one, int next) { return gap_between(cores[one], cores[next]); }};
  if (near_only) {
    count_nearest_as_near(pool.distances);
    pool.reach = 0;
  }
  const Ints order = ranks_in_order_of_gpus(node, gpus);
  std::vector<CoreClaim> claims;
  claims.reserve(ranks);
  for (const int rank : order) claims.push_back({groups.group_of[rank], budget.each});

  std::vector<Ints> hands = deal(claims, pool);
  const auto is_short = [&](const Ints& hand) { return length(hand) < budget.each; };
  if (cores_per_rank && std::any_of(hands.begin(), hands.end(), is_short)) {
    throw Error(sformat("there are too few near cores to give each rank {}", *cores_per_rank),
                "lower --cores-per-rank, or allow far cores with --cores all");
  }
  if (near_only) share_near_cores(hands, claims, pool.distances);
  std::vector<Ints> by_rank(ranks);
  for (int claim = 0; claim < ranks; ++claim) by_rank[order[claim]] = std::move(hands[claim]);
  return by_rank;
}

}  // namespace gpuseat::placement
