#include "support/rules.h"

#include <bit>

#include "placement/seating.h"

namespace gpuseat::test {
namespace {

std::vector<IdSet> pool_cores(const Plan& plan) {
  std::vector<IdSet> cores;
  for (const Core& core : plan.node.cores) {
    if (core.cpus.intersects(plan.allocation.cores.pool))
      cores.push_back(core.cpus & plan.allocation.cores.pool);
  }
  return cores;
}

int spread(const Ints& counts) {
  const auto [least, most] = std::minmax_element(counts.begin(), counts.end());
  return counts.empty() ? 0 : *most - *least;
}

IdSet near_to(const Plan& plan, const Ints& gpus) {
  IdSet near;
  for (const int gpu : gpus) near |= plan.node.gpus[gpu].at.near_cpus;
  return near;
}

/// The textbook matching, by augmenting paths: each claim takes one near core, and each core `room` claims.
class Matching {
 public:
  Matching(const std::vector<IdSet>& claims, const std::vector<IdSet>& cores, int room)
      : claims_(claims), cores_(cores), room_(room), holders_(cores.size()) {}

  int size() {
    int matched = 0;
    for (int claim = 0; claim < length(claims_); ++claim) {
      seen_.assign(cores_.size(), false);
      matched += place(claim) ? 1 : 0;
    }
    return matched;
  }

 private:
  bool place(int claim) {  // NOLINT(misc-no-recursion)
    const Ints near = filtered(first_numbers(length(cores_)),
                               [&](int core) { return cores_[core].intersects(claims_[claim]); });
    for (const int core : near) {
      if (length(holders_[core]) == room_) continue;
      holders_[core].push_back(claim);
      return true;
    }
    for (const int core : near) {
      if (seen_[core]) continue;
      seen_[core] = true;
      for (int& holder : holders_[core]) {
        if (claims_[holder] == claims_[claim] || !place(holder)) continue;
        holder = claim;
        return true;
      }
    }
    return false;
  }

  const std::vector<IdSet>& claims_;
  const std::vector<IdSet>& cores_;
  int room_;
  std::vector<Ints> holders_;
  std::vector<bool> seen_;
};

/// Ranks with a near core, and near cores.
using Nearness = std::pair<int, int>;

Nearness best_possible(const std::vector<IdSet>& ranks, const std::vector<IdSet>& cores) {
  if (ranks.size() > cores.size()) {
    const int room = length(ranks) / length(cores);
    const int near = std::min(Matching(ranks, cores, room + 1).size(),
                              Matching(ranks, cores, room).size() + length(ranks) % length(cores));
    return {near, near};
  }
  std::vector<IdSet> claims;
  for (const IdSet& near : ranks) claims.insert(claims.end(), cores.size() / ranks.size(), near);
  return {Matching(ranks, cores, 1).size(), Matching(claims, cores, 1).size()};
}

Nearness reached(const Plan& plan) {
  Nearness nearness;
  for (const Seat& seat : plan.seats) {
    const int near = plan.node.cores_touching(seat.cpus & near_to(plan, seat.gpus));
    nearness.first += near > 0 ? 1 : 0;
    nearness.second += near;
  }
  return nearness;
}

std::string shortfall(Nearness got, Nearness best) {
  if (got >= best) return "";
  return sformat("{} ranks and {} cores are near, of {} and {} possible", got.first, got.second, best.first,
                 best.second);
}

}  // namespace

std::string uses_only_what_the_job_owns(const Plan& plan) {
  const Ints owned = plan.allocation.gpus.positions();
  for (const Seat& seat : plan.seats) {
    if (!plan.allocation.cores.pool.includes(seat.cpus)) return "foreign CPUs among " + seat.cpus.list();
    if (filtered(seat.gpus, [&](int gpu) { return holds(owned, gpu); }) != seat.gpus) return "a foreign GPU";
  }
  return "";
}

std::string balances_gpus(const Plan& plan) {
  const Ints owned = plan.allocation.gpus.positions();
  Ints loads(owned.size());
  Ints sizes;
  for (const Seat& seat : plan.seats) {
    sizes.push_back(length(seat.gpus));
    for (const int gpu : seat.gpus) ++loads[position(owned, gpu)];
  }
  if (holds(sizes, 0)) return "a rank has no GPU";
  if (holds(loads, 0)) return "a GPU idles";
  if (spread(loads) > 1 || spread(sizes) > 1)
    return sformat("uneven: {} on each GPU, {} for each rank", join(loads, ","), join(sizes, ","));
  const bool shared = loads != Ints(loads.size(), 1);
  return shared && sizes != Ints(sizes.size(), 1) ? "a rank has several GPUs while others share" : "";
}

std::string divides_cores_equally(const Plan& plan) {
  const std::vector<IdSet> cores = pool_cores(plan);
  const int each = std::max(1, length(cores) / length(plan.seats));
  Ints loads(cores.size());
  for (const Seat& seat : plan.seats) {
    int own = 0;
    for (int core = 0; core < length(cores); ++core) {
      if (!seat.cpus.intersects(cores[core])) continue;
      if (!seat.cpus.includes(cores[core])) return "part of a core in " + seat.cpus.list();
      ++loads[core];
      ++own;
    }
    if (own != each && !cores.empty()) return sformat("a rank has {} cores, not {}", own, each);
  }
  const bool shared = std::any_of(loads.begin(), loads.end(), [](int load) { return load > 1; });
  return spread(loads) > 1 || (shared && plan.seats.size() <= cores.size())
             ? "ranks on each core: " + join(loads, ",")
             : "";
}

std::string keeps_cores_near(const Plan& plan) {
  if (plan.node.cores.empty()) return "";
  std::vector<IdSet> ranks;
  for (const Seat& seat : plan.seats) {
    ranks.push_back(near_to(plan, seat.gpus));
    Ints listed;
    for (const std::string& run : split(seat.cpu_list(), ','))
      append(listed, IdSet::from_list(run).value().ids());
    if (!std::is_partitioned(listed.begin(), listed.end(), [&](int cpu) { return ranks.back().has(cpu); })) {
      return "near cores are not first in " + seat.cpu_list();
    }
  }
  return shortfall(reached(plan), best_possible(ranks, pool_cores(plan)));
}

std::string keeps_neighbours_together(const Plan& plan) {
  std::vector<Ints> sets;
  std::vector<IdSet> places;
  for (const Seat& seat : plan.seats) {
    const int set = intern(sets, seat.gpus);
    if (set != length(sets) - 1) return "the ranks of one GPU do not follow each other";
    if (seat.gpus.size() > 1) continue;
    const int place = intern(places, near_to(plan, seat.gpus));
    if (place != length(places) - 1) return "the ranks of GPUs with the same cores do not follow each other";
  }
  return "";
}

std::string prefers_own_memory(const Plan& plan) {
  for (const Seat& seat : plan.seats) {
    IdSet numa;
    for (const Core& core : plan.node.cores) {
      if (core.numa >= 0 && core.cpus.intersects(seat.cpus)) numa.add(core.numa);
    }
    if (numa != seat.numa) return sformat("memory {} for cores on {}", seat.numa.list(), numa.list());
  }
  return "";
}

std::string chooses_the_best_gpus(const Plan& plan) {
  const Ints owned = plan.allocation.gpus.positions();
  const int ranks = length(plan.seats);
  Nearness best;
  for (unsigned odd = 0; ranks >= length(owned) && odd < 1U << owned.size(); ++odd) {
    if (std::popcount(odd) != ranks % length(owned)) continue;
    std::vector<IdSet> nears;
    for (std::size_t i = 0; i < owned.size(); ++i) {
      nears.insert(nears.end(), ranks / owned.size() + (odd >> i & 1U), near_to(plan, {owned[i]}));
    }
    best = std::max(best, best_possible(nears, pool_cores(plan)));
  }
  return shortfall(reached(plan), best);
}

Strings violations(const Plan& plan) {
  Strings found;
  for (const auto rule : {uses_only_what_the_job_owns, balances_gpus, divides_cores_equally, keeps_cores_near,
                          keeps_neighbours_together, prefers_own_memory}) {
    if (std::string wrong = rule(plan); !wrong.empty()) found.push_back(std::move(wrong));
  }
  return found;
}

Plan plan_for(const Node& node, int ranks, const IdSet& pool, const Ints& gpus) {
  Allocation allocation;
  allocation.ranks = ranks;
  allocation.cores = {pool, pool, pool};
  for (const int gpu : gpus) allocation.gpus.gpus.push_back({gpu, std::to_string(gpu), ""});
  return placement::make_plan(node, {}, std::move(allocation), {.control_program = "control"}, {});
}

}  // namespace gpuseat::test
