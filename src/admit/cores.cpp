#include "admit/cores.h"

#include <map>

namespace gpuseat::admit {
namespace {

IdSet exclusive_cores(const Grants& held) {
  IdSet cores;
  for (const Grant* grant : held) {
    if (grant->demand.cores > 0) cores |= grant->cores;
  }
  return cores;
}

int part_of_cores(const Demand& demand, const Card& card, const Capacity& capacity) {
  return std::max(static_cast<int>(part_of(demand, card, capacity).fraction * length(card.cores) + 1e-6), 1);
}

}  // namespace

bool has_core_left(const Demand& demand, const Card& card, const Grants& held) {
  if (demand.cores > 0 || card.cores.empty()) return true;
  const IdSet taken = exclusive_cores(held);
  const auto shared =
      static_cast<int>(std::ranges::count_if(card.cores, [&](int core) { return !taken.has(core); }));
  if (shared == length(card.cores)) return true;
  const auto sharing = std::ranges::count_if(
      held, [&](const Grant* grant) { return grant->demand.cores == 0 && holds(grant->cards, card.id); });
  return sharing < divide_up(std::max(card.usual_tasks, length(card.cores)) * shared, length(card.cores));
}

std::optional<IdSet> choose_cores(const Demand& demand, const Ints& cards, const Grants& held,
                                  const Capacity& capacity) {
  const IdSet taken = exclusive_cores(held);
  // The kernel moves a task among its cores, so it is a part of a load on each.
  std::map<int, double> loads;
  for (const Grant* grant : held) {
    for (const int core : grant->cores.ids()) loads[core] += 1.0 / grant->cores.count();
  }
  const auto least_used = [&](Ints cores, int count, IdSet& chosen) {
    std::erase_if(cores, [&](int core) {
      return taken.has(core) || chosen.has(core) || (demand.cores > 0 && loads[core] > 0);
    });
    std::stable_sort(cores.begin(), cores.end(),
                     [&](int one, int other) { return loads[one] < loads[other] - 1e-6; });
    for (int at = 0; at < std::min(count, length(cores)); ++at) chosen.add(cores[at]);
  };
  IdSet chosen;
  Ints others;
  for (const Card& card : capacity.cards) {
    append(others, card.cores);
    if (!holds(cards, card.id)) continue;
    const int stated = std::min(divide_up(demand.cores, length(cards)), demand.cores - chosen.count());
    least_used(card.cores, demand.cores > 0 ? stated : part_of_cores(demand, card, capacity), chosen);
  }
  if (others.empty()) return chosen;
  const int least =
      std::max(demand.cores, cards.empty() ? part_of_cores(demand, capacity.cards.front(), capacity) : 1);
  if (chosen.count() < least) least_used(others, least - chosen.count(), chosen);
  return chosen.count() >= std::max(demand.cores, 1) ? std::optional(chosen) : std::nullopt;
}

}  // namespace gpuseat::admit
