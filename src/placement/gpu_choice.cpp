#include "placement/gpu_choice.h"

#include <tuple>

#include "placement/core_choice.h"
#include "placement/dealer.h"
#include "placement/nearness.h"

namespace gpuseat::placement {
namespace {

struct PieceKind {
  int size;
  int count;
};

/// Cuts a row of GPUs into pieces of two sizes, so that the pieces span the smallest gaps.
GpuSets cut_row(const Node& node, const Ints& row, PieceKind large, PieceKind small) {
  Ints gaps_before(row.size());
  for (int i = 1; i < length(row); ++i) {
    gaps_before[i] = gaps_before[i - 1] + gap_between(node, node.gpus[row[i - 1]], node.gpus[row[i]]);
  }
  // rest[l][s] is the least cost of what follows l large pieces and s small ones.
  std::vector<Ints> rest(large.count + 1, Ints(small.count + 1));
  const auto cost_of_next = [&](int l, int s, bool is_large) {
    if (is_large ? l == large.count : s == small.count) return INT_MAX;
    const int start = l * large.size + s * small.size;
    const int last = start + (is_large ? large.size : small.size) - 1;
    return gaps_before[last] - gaps_before[start] + (is_large ? rest[l + 1][s] : rest[l][s + 1]);
  };
  for (int l = large.count; l >= 0; --l) {
    for (int s = small.count - (l == large.count ? 1 : 0); s >= 0; --s) {
      rest[l][s] = std::min(cost_of_next(l, s, true), cost_of_next(l, s, false));
    }
  }
  GpuSets pieces;
  auto next = row.begin();
  for (int l = 0, s = 0; l < large.count || s < small.count;) {
    const bool is_large = cost_of_next(l, s, true) <= cost_of_next(l, s, false);
    pieces.emplace_back(next, next + (is_large ? large.size : small.size));
    next += length(pieces.back());
    ++(is_large ? l : s);
  }
  return pieces;
}

/// Distances under which every core of a socket that has a near one counts as near.
Distances by_socket(Distances distances, const std::vector<Core>& cores) {
  for (Ints& row : distances) {
    IdSet sockets;
    for (int core = 0; core < length(cores); ++core) {
      if (row[core] == 0) sockets.add(cores[core].package);
    }
    for (int core = 0; core < length(cores); ++core) row[core] = sockets.has(cores[core].package) ? 0 : 1;
  }
  return distances;
}

/// How many ranks each set of GPUs takes. The odd ranks go, one by one, where they gain the most near cores,
/// and then the most cores on their GPU's socket.
Ints ranks_per_set(const Node& node, const GpuSets& sets, const GpuRequest& request, const IdSet& cpus) {
  Ints counts(sets.size(), request.ranks / length(sets));
  int odd = request.ranks % length(sets);
  if (odd == 0) return counts;

  const std::vector<Core> cores = cores_within(node, cpus);
  const Groups groups = group_by_nearness(node, sets, cores);
  const CoreBudget budget = core_budget(length(cores), request.ranks, request.cores_per_rank);
  NearFlow first_cores(groups.distances, 0, Ints(cores.size()), budget.supply);
  NearFlow all_cores = first_cores;
  NearFlow socket_cores(by_socket(groups.distances, cores), 0, Ints(cores.size()), budget.supply);
  Ints seated(groups.distances.size());
  const auto seat = [&](int group, int ranks) {
    first_cores.draw(group, ranks);
    all_cores.draw(group, ranks * budget.each);
    socket_cores.draw(group, ranks * budget.each);
    seated[group] += ranks;
  };
  for (int set = 0; set < length(sets); ++set) seat(groups.group_of[set], counts[set]);

  std::vector<Ints> open_sets(groups.distances.size());
  for (int set = length(sets) - 1; set >= 0; --set) open_sets[groups.group_of[set]].push_back(set);
  const auto merit = [&](int group) {
    const Ints& row = groups.distances[group];
    const double near = static_cast<double>(std::count(row.begin(), row.end(), 0));
    return std::tuple(NearFlow(first_cores).draw(group, 1), NearFlow(all_cores).draw(group, budget.each),
                      NearFlow(socket_cores).draw(group, budget.each), (near + 0.5) / (seated[group] + 1),
                      -group);
  };
  for (; odd > 0; --odd) {
    std::vector<decltype(merit(0))> merits;
    for (int group = 0; group < length(open_sets); ++group) {
      if (!open_sets[group].empty()) merits.push_back(merit(group));
    }
    const int best = -std::get<4>(*std::max_element(merits.begin(), merits.end()));
    seat(best, 1);
    ++counts[open_sets[best].back()];
    open_sets[best].pop_back();
  }
  return counts;
}

/// When sets of K do not fill the row and ranks must share, only going round keeps the load even.
GpuSets going_round(const Ints& row, int ranks, int per_rank) {
  Ints starts;
  for (int rank = 0; rank < ranks; ++rank) starts.push_back(rank * per_rank % length(row));
  std::sort(starts.begin(), starts.end());
  GpuSets sets(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    for (int i = 0; i < per_rank; ++i) sets[rank].push_back(row[(starts[rank] + i) % length(row)]);
  }
  return sets;
}

}  // namespace

GpuSets spread_over_gpus(const Node& node, const GpuRequest& request, const IdSet& cpus) {
  const Ints row = in_order_of_cores(node, request.gpus);
  const int gpus = length(row);
  const int ranks = request.ranks;
  if (!request.per_rank && ranks < gpus) {
    return cut_row(node, row, {gpus / ranks + 1, gpus % ranks}, {gpus / ranks, ranks - gpus % ranks});
  }
  const int each = request.per_rank.value_or(1);
  if (gpus % each != 0 && ranks * each > gpus) return going_round(row, ranks, each);
  const GpuSets sets = filtered(cut_row(node, row, {each, gpus / each}, {1, gpus % each}),
                                [&](const Ints& piece) { return length(piece) == each; });
  const Ints counts = ranks_per_set(node, sets, request, cpus);
  GpuSets chosen;
  chosen.reserve(ranks);
  for (int set = 0; set < length(sets); ++set) chosen.insert(chosen.end(), counts[set], sets[set]);
  return chosen;
}

GpuSets nearest_gpus(const Node& node, const GpuRequest& request, const std::vector<IdSet>& rank_cpus) {
  const Ints row = in_order_of_cores(node, request.gpus);
  const int gpus = length(row);
  const int ranks = request.ranks;
  const int each = request.per_rank.value_or(1);
  if (each > 1 && ranks * each > gpus) return spread_over_gpus(node, request, node.cpus());

  Distances from_gpus;
  for (const int gpu : row) from_gpus.push_back(distances_to(node, node.gpus[gpu].at.near_cpus, node.cores));
  Pool pool;
  pool.supply = ranks > gpus ? Supply{ranks / gpus, ranks % gpus} : Supply{};
  pool.gap = [&](int one, int next) { return gap_between(node, node.gpus[row[one]], node.gpus[row[next]]); };
  std::vector<CoreClaim> claims;
  for (int rank = 0; rank < ranks; ++rank) {
    Ints distances(gpus, INT_MAX / 2);
    for (int core = 0; core < length(node.cores); ++core) {
      if (!node.cores[core].cpus.intersects(rank_cpus[rank])) continue;
      for (int gpu = 0; gpu < gpus; ++gpu) distances[gpu] = std::min(distances[gpu], from_gpus[gpu][core]);
    }
    const int all_dealt = std::max(1, gpus / ranks + (rank < gpus % ranks ? 1 : 0));
    claims.push_back({intern(pool.distances, distances), request.per_rank.value_or(all_dealt)});
  }
  GpuSets chosen = deal(claims, pool);
  for (Ints& set : chosen) {
    for (int& gpu : set) gpu = row[gpu];
  }
  return chosen;
}

}  // namespace gpuseat::placement
