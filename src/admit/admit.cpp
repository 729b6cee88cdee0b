#include "admit/admit.h"

#include <cmath>
#include <map>

#include "admit/cores.h"

namespace gpuseat::admit {
namespace {

/// So that three thirds fit.
constexpr double kRounding = 1e-6;
/// An MPS server has no more clients.
constexpr double kSmallestFraction = 1.0 / 48;

bool would_do(const Demand& demand, int card) {
  return demand.eligible.empty() || holds(demand.eligible, card);
}

int holders_of(int card, const Grants& held) {
  return static_cast<int>(
      std::ranges::count_if(held, [&](const Grant* grant) { return holds(grant->cards, card); }));
}

bool fits(const Demand& demand, const Card& card, const Grants& held, const Capacity& capacity) {
  Part used = part_of(demand, card, capacity);
  int beside = 0;
  int most_beside = std::min(demand.most_beside, card.most_tasks - 1);
  int processes = demand.processes;
  for (const Grant* grant : held) {
    if (!holds(grant->cards, card.id)) continue;
    const Demand& other = grant->demand;
    if (other.user != demand.user && !(other.admits_other_users && demand.admits_other_users)) return false;
    const Part part = part_of(other, card, capacity);
    used = {used.fraction + part.fraction, used.memory_mib + part.memory_mib};
    ++beside;
    most_beside = std::min(most_beside, other.most_beside);
    processes += other.processes;
  }
  const double spare = card.spare_tasks > 0 ? 1.0 * card.spare_tasks / card.usual_tasks : 0;
  return used.fraction <= 1 + spare + kRounding && beside <= most_beside &&
         processes <= card.most_processes && used.memory_mib <= card.memory_mib.value_or(used.memory_mib) &&
         has_core_left(demand, card, held);
}

Ints cards_with_room(const Demand& demand, const Grants& held, const Capacity& capacity) {
  Ints cards;
  for (const Card& card : capacity.cards) {
    if (would_do(demand, card.id) && length(held) < capacity.most_tasks && fits(demand, card, held, capacity))
      cards.push_back(card.id);
  }
  return cards;
}

std::optional<Grant> grant_on(Ints cards, const Demand& demand, const Grants& held,
                              const Capacity& capacity) {
  if (length(cards) < demand.cards || length(held) >= capacity.most_tasks) return std::nullopt;
  std::stable_sort(cards.begin(), cards.end(),
                   [&](int one, int other) { return holders_of(one, held) < holders_of(other, held); });
  cards.resize(demand.cards);
  const auto cores = choose_cores(demand, cards, held, capacity);
  return cores ? std::optional(Grant{demand, std::move(cards), *cores}) : std::nullopt;
}

bool can_start(const Demand& demand, const Grants& held, const Capacity& capacity) {
  return grant_on(cards_with_room(demand, held, capacity), demand, held, capacity).has_value();
}

/// The moment before which it is not expected to start. A holder without a time limit may end at once.
double earliest_start(const Demand& demand, Grants held, const Capacity& capacity, double now) {
  std::ranges::sort(held, std::greater(), [&](const Grant* grant) { return grant->ends.value_or(now); });
  double moment = now;
  for (; !held.empty() && !can_start(demand, held, capacity); held.pop_back())
    moment = std::max(now, held.back()->ends.value_or(now));
  return moment;
}

/// Whether `first` will fit once all have ended that did not pass it.
bool leaves_room(const Grant& grant, const Demand& first, const Grants& held, const Capacity& capacity) {
  Grants staying = filtered(held, [&](const Grant* other) { return other->overtook == first.id; });
  staying.push_back(&grant);
  return can_start(first, staying, capacity);
}

}  // namespace

Part part_of(const Demand& demand, const Card& card, const Capacity& capacity) {
  const auto memory = static_cast<double>(card.memory_mib.value_or(0));
  Part part{demand.fraction, demand.memory_mib};
  if (part.memory_mib == 0) {
    part.memory_mib = part.fraction > 0 ? static_cast<std::int64_t>(part.fraction * memory)
                                        : std::min(capacity.usual_memory_mib, card.memory_mib.value_or(0));
  }
  if (card.usual_tasks == 0) {
    if (part.fraction == 0) part.fraction = memory > 0 ? static_cast<double>(part.memory_mib) / memory : 1;
    part.fraction = std::clamp(part.fraction, kSmallestFraction, 1.0);
  } else if (part.fraction == 0) {
    part.fraction = 1.0 / card.usual_tasks;
  }
  return part;
}

Verdict admit(const Demand& demand, std::span<const Demand> ahead, const Grants& held,
              const Capacity& capacity, Backfill backfill, double now) {
  const auto ends = demand.seconds ? std::optional(now + *demand.seconds) : std::nullopt;
  const auto could_delay = [&](const Demand& other) {
    return !ends || *ends > earliest_start(other, held, capacity, now);
  };
  Verdict verdict{.open = cards_with_room(demand, held, capacity)};
  for (const Card& card : capacity.cards) {
    if (would_do(demand, card.id) && !holds(verdict.open, card.id)) verdict.full.push_back(card.id);
  }
  const auto promise = [&](const Ints& cards) {
    append(verdict.promised, cards);
    verdict.open = without(verdict.open, cards);
  };
  // One that waits cannot start before those further ahead that keep its cards from it.
  std::map<int, double> kept_until;
  for (const Demand& other : backfill == Backfill::kWithoutDelay ? ahead : std::span<const Demand>()) {
    if (other.cards == 0) continue;
    double start = ends ? earliest_start(other, held, capacity, now) : now;
    std::vector<double> free_from;
    for (const Card& card : capacity.cards) {
      const double kept = kept_until.try_emplace(card.id, now).first->second;
      const bool backfills = other.seconds && now + *other.seconds <= kept;
      if (would_do(other, card.id)) free_from.push_back(backfills ? now : kept);
    }
    std::ranges::sort(free_from);
    if (other.cards <= length(free_from)) start = std::max(start, free_from[other.cards - 1]);
    for (auto& [card, kept] : kept_until) kept = would_do(other, card) ? std::max(kept, start) : kept;
    if (!ends || *ends > start)
      promise(filtered(verdict.open, [&](int card) { return would_do(other, card); }));
  }
  verdict.grant = grant_on(verdict.open, demand, held, capacity);
  if (verdict.grant && backfill == Backfill::kWithoutStarvation && !ahead.empty() &&
      could_delay(ahead.front())) {
    // Other cards than the emptiest may leave it room.
    while (verdict.grant && !leaves_room(*verdict.grant, ahead.front(), held, capacity)) {
      promise(verdict.grant->cards);
      verdict.grant = demand.cards == 0 ? std::nullopt : grant_on(verdict.open, demand, held, capacity);
    }
    if (verdict.grant) verdict.grant->overtook = ahead.front().id;
  }
  if (verdict.grant) verdict.grant->ends = ends;
  return verdict;
}

}  // namespace gpuseat::admit
