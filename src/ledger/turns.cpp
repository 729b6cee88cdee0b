#include "ledger/turns.h"

#include "ledger/cards.h"
#include "placement/nearness.h"

namespace gpuseat::ledger {
namespace {

constexpr int kMostNamed = 3;
/// So that three thirds fit.
constexpr double kRounding = 1e-6;

/// A request made inside a reservation deals out that reservation's cards.
bool is_rival_holder(const Entry& own, const Entry& other) {
  return other.id != own.id && other.stage != Stage::kWaiting && !holds(own.within, other.id);
}

Entries holders_of(const std::string& card, const Entry& own, const Entries& all) {
  Entries holders;
  for (const Entry& other : all) {
    if (is_rival_holder(own, other) && holds(other.taken, card)) holders.push_back(other);
  }
  return holders;
}

Part held_of(const std::string& card, const Entries& holders) {
  Part held;
  for (const Entry& holder : holders) {
    const Part demand = holder.demand_on(card);
    held = {held.fraction + demand.fraction, held.memory_mib + demand.memory_mib};
  }
  return held;
}

bool fits(const Entry& own, const std::string& card, const Entries& all) {
  const Entries holders = holders_of(card, own, all);
  const auto shares_with = [&](const Entry& holder) {
    return own.part && holder.part &&
           (holder.user == own.user || (holder.admits_other_users && own.admits_other_users));
  };
  const Part held = held_of(card, holders);
  const Part wanted = own.demand_on(card);
  return holders.empty() ||
         (std::ranges::all_of(holders, shares_with) && held.fraction + wanted.fraction <= 1 + kRounding &&
          (own.memory_of(card) == 0 || held.memory_mib + wanted.memory_mib <= own.memory_of(card)));
}

/// The least used of a card's cores, as many as the part is of the card.
IdSet cores_for_part(const std::vector<Core>& cores, double fraction, const Entries& holders) {
  Ints order = first_numbers(length(cores));
  std::stable_sort(order.begin(), order.end(), [&](int one, int other) {
    return load_on(cores[one], holders) < load_on(cores[other], holders);
  });
  order.resize(std::min(length(order), std::max(1, static_cast<int>(fraction * length(cores) + kRounding))));
  IdSet cpus;
  for (const int core : order) cpus |= cores[core].cpus;
  return cpus;
}

bool keeps_cards(const Entry& waiter) {
  return waiter.stage == Stage::kWaiting && length(without(waiter.cards, waiter.unavailable)) >= waiter.count;
}

/// A cleaner may have removed its file. To count it last then would have two requests wait for each other.
Entries::const_iterator position_of(const Entry& own, const Entries& all) {
  const auto found = std::ranges::find(all, own.id, &Entry::id);
  return found != all.end() ? found : std::lower_bound(all.begin(), all.end(), own, comes_before);
}

std::string named(const std::vector<const Entry*>& requests) {
  Strings ids;
  for (int i = 0; i < std::min(length(requests), kMostNamed); ++i) ids.push_back(requests[i]->id);
  return join(ids, ", ") +
         (length(requests) > kMostNamed ? sformat(" and {} more", length(requests) - kMostNamed) : "");
}

}  // namespace

Standing standing_of(const Entry& own, const Entries& all) {
  Standing standing;
  Strings unpromised = own.cards;
  const auto place = position_of(own, all);
  // Nearest first, so that in a long queue each watches only the one before it.
  for (auto ahead = std::make_reverse_iterator(place); ahead != all.rend() && !standing.behind_others;
       ++ahead) {
    if (!keeps_cards(*ahead) || ahead->within != own.within || common(unpromised, ahead->cards).empty())
      continue;
    unpromised = without(unpromised, ahead->cards);
    standing.blockers.push_back(&*ahead);
    standing.behind_others = length(unpromised) < own.count;
  }
  standing.held = filtered(own.cards, [&](const std::string& card) { return !fits(own, card, all); });
  for (const Entry& other : all) {
    if (!standing.behind_others && is_rival_holder(own, other) && !common(own.cards, other.taken).empty())
      standing.blockers.push_back(&other);
  }
  standing.open = without(unpromised, standing.held);
  standing.promised = without(without(own.cards, unpromised), standing.held);
  return standing;
}

bool is_shared(const Entry& own, const std::string& card, const Entries& all) {
  return !holders_of(card, own, all).empty();
}

State choose(const Entry& own, const Strings& open, const Entries& all, const Offer& offer,
             const Entries& launches) {
  Ints gpus;
  for (const std::string& card : open) gpus.push_back(offer.gpus[position(own.cards, card)]);
  const auto cost = [&](int gpu) {
    const std::string& card = own.cards[position(offer.gpus, gpu)];
    const Entries holders = holders_of(card, own, all);
    const bool has_strangers =
        std::ranges::any_of(holders, [&](const Entry& holder) { return holder.user != own.user; });
    // An empty card, if possible without a launch that reserved nothing; then the user's own least busy one.
    if (holders.empty()) return load_on(card, launches) > 0 ? 0.5 : 0;
    return (has_strangers ? 3 : 1) + held_of(card, holders).fraction;
  };
  State state{Stage::kTaking};
  for (const int gpu : cheapest(offer.node, gpus, own.count, cost))
    state.taken.push_back(own.cards[position(offer.gpus, gpu)]);
  state.cpus = cpus_of(own, state.taken, all, offer);
  return state;
}

IdSet cpus_of(const Entry& own, const Strings& cards, const Entries& all, const Offer& offer) {
  IdSet cpus;
  for (const std::string& card : cards) {
    cpus |= cores_for_part(placement::cores_within(offer.node, offer.cpus[position(own.cards, card)]),
                           own.demand_on(card).fraction, holders_of(card, own, all));
  }
  return cpus;
}

bool is_contested(const Entry& own, const Entries& all, const Offer& offer) {
  return !std::ranges::all_of(own.taken, [&](const std::string& card) { return fits(own, card, all); }) ||
         cpus_of(own, own.taken, all, offer) != own.cpus;
}

bool is_unsettled(const Entry& own, const Entries& all) {
  return std::any_of(all.begin(), all.end(), [&](const Entry& other) {
    if (other.id == own.id || other.stage == Stage::kHolding || common(own.cards, other.cards).empty())
      return false;
    return other.stage == Stage::kTaking ||
           length(without(standing_of(other, all).open, other.unavailable)) >= other.count;
  });
}

std::map<std::string, double> latest_starts(Entries all, double now) {
  int waiters = 0;
  std::erase_if(all,
                [&](const Entry& one) { return one.stage == Stage::kWaiting && ++waiters > kMostEstimated; });
  std::map<std::string, double> starts;
  const auto end_of = [&](const Entry& one) {
    if (one.stage == Stage::kWaiting) return HUGE_VAL;
    return one.end_after(starts.contains(one.id) ? starts.at(one.id) : static_cast<double>(one.since));
  };
  while (!all.empty()) {
    for (Entry& waiter : all) {
      Strings open =
          keeps_cards(waiter) ? without(standing_of(waiter, all).open, waiter.unavailable) : Strings();
      if (length(open) < waiter.count) continue;
      open.resize(waiter.count);
      static_cast<State&>(waiter) = {Stage::kHolding, open};
      starts[waiter.id] = now;
    }
    const auto next = std::ranges::min_element(all, {}, end_of);
    if (std::isinf(end_of(*next))) break;
    now = std::max(now, end_of(*next));
    all.erase(next);
  }
  return starts;
}

std::string part_text(const Part& part) {
  if (part.fraction == 0) return sformat("{} MiB", part.memory_mib);
  const double parts = 1 / part.fraction;
  return std::abs(parts - std::round(parts)) < kRounding ? sformat("1/{:.0f}", parts)
                                                         : sformat("{:.3g}", part.fraction);
}

std::string wanted_text(const Entry& request) {
  return request.part ? part_text(*request.part) + " of a GPU" : counted(request.count, "GPU");
}

std::string why_waiting(const Entry& own, const Entries& all) {
  if (own.suspended) return own.obstacle;
  const Standing standing = standing_of(own, all);
  std::vector<const Entry*> holders;
  std::vector<const Entry*> ahead;
  const Entry* const place = std::to_address(position_of(own, all));
  for (const Entry& other : all) {
    if (is_rival_holder(own, other) && !common(standing.held, other.taken).empty()) holders.push_back(&other);
    if (&other < place && keeps_cards(other) && other.within == own.within &&
        !common(own.cards, other.cards).empty())
      ahead.push_back(&other);
  }
  Strings reasons;
  if (!ahead.empty()) reasons.push_back("behind " + named(ahead));
  if (!holders.empty())
    reasons.push_back(sformat("GPU {} held by {}", own.labels_of(standing.held), named(holders)));
  if (!without(own.unavailable, standing.held).empty()) reasons.push_back(own.obstacle);
  return reasons.empty() ? "about to start" : join(reasons, ", and ");
}

}  // namespace gpuseat::ledger
