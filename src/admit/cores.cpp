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

/// The kernel moves a task to the emptiest of its cores, so those with the least choice are counted first.
std::map<int, double> core_loads(Grants held) {
  std::stable_sort(held.begin(), held.end(), [](const Grant* one, const Grant* other) {
    return one->cores.count() < other->cores.count();
  });
  std::map<int, double> loads;
  for (const Grant* grant : held) {
    Ints cores = grant->cores.ids();
    std::ranges::sort(cores, {}, [&](int core) { return loads[core]; });
    double sum = 1;
    int filled = 0;
    while (filled < length(cores) && loads[cores[filled]] * filled < sum) sum += loads[cores[filled++]];
    for (int at = 0; at < length(cores); ++at)
      loads[cores[at]] = at < filled ? sum / filled : loads[cores[at]];
  }
  return loads;
}

/// Those of the fullest cards first, since no further task there could use them.
Ints all_cores(const Grants& held, const Capacity& capacity) {
  std::multimap<double, const Card*, std::greater<>> by_use;
  for (const Card& card : capacity.cards) {
    double used = 0;
    for (const Grant* grant : held)
      used += holds(grant->cards, card.id) ? part_of(grant->demand, card, capacity).fraction : 0;
    by_use.emplace(used, &card);
  }
  Ints cores;
  for (const auto& [used, card] : by_use) append(cores, card->cores);
  return cores;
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
  std::map<int, double> loads = core_loads(held);
  const auto least_used = [&](Ints cores, int count, IdSet& chosen) {
    std::erase_if(cores, [&](int core) {
      return taken.has(core) || chosen.has(core) || (demand.cores > 0 && loads[core] > 0);
    });
    std::stable_sort(cores.begin(), cores.end(),
                     [&](int one, int other) { return loads[one] < loads[other] - 1e-6; });
    for (int at = 0; at < std::min(count, length(cores)); ++at) chosen.add(cores[at]);
  };
  IdSet chosen;
  for (const Card& card : capacity.cards) {
    if (!holds(cards, card.id)) continue;
    const int stated = std::min(divide_up(demand.cores, length(cards)), demand.cores - chosen.count());
    least_used(card.cores, demand.cores > 0 ? stated : part_of_cores(demand, card, capacity), chosen);
  }
  if (std::ranges::all_of(capacity.cards, [](const Card& card) { return card.cores.empty(); })) return chosen;
  int least = demand.cores;
  if (least == 0) least = cards.empty() ? part_of_cores(demand, capacity.cards.front(), capacity) : 1;
  if (chosen.count() < least) least_used(all_cores(held, capacity), least - chosen.count(), chosen);
  return chosen.count() >= std::max(demand.cores, 1) ? std::optional(chosen) : std::nullopt;
}

}  // namespace gpuseat::admit
