#include "ledger/turns.h"

#include "placement/nearness.h"

namespace gpuseat::reserve {
namespace {

constexpr int kMostNamed = 3;

Strings common(const Strings& some, const Strings& others) {
  return filtered(some, [&](const std::string& card) { return holds(others, card); });
}

Strings without(const Strings& some, const Strings& others) {
  return filtered(some, [&](const std::string& card) { return !holds(others, card); });
}

/// A request made inside a reservation deals out that reservation's cards.
bool is_rival_holder(const Request& own, const Request& other) {
  return other.id != own.id && other.stage != Stage::kWaiting && !holds(own.within, other.id);
}

bool keeps_cards(const Request& waiter) {
  return waiter.stage == Stage::kWaiting && length(without(waiter.cards, waiter.outsiders)) >= waiter.count;
}

std::string named(const std::vector<const Request*>& requests) {
  Strings ids;
  for (int i = 0; i < std::min(length(requests), kMostNamed); ++i) ids.push_back(requests[i]->id);
  return join(ids, ", ") +
         (length(requests) > kMostNamed ? sformat(" and {} more", length(requests) - kMostNamed) : "");
}

}  // namespace

Standing standing_of(const Request& own, const std::vector<Request>& all) {
  Standing standing;
  Strings unpromised = own.cards;
  const auto place =
      std::find_if(all.begin(), all.end(), [&](const Request& other) { return other.id == own.id; });
  // Nearest first, so that in a long queue each watches only the one before it.
  for (auto ahead = std::make_reverse_iterator(place); ahead != all.rend() && !standing.behind_others;
       ++ahead) {
    if (!keeps_cards(*ahead) || ahead->within != own.within || common(unpromised, ahead->cards).empty())
      continue;
    unpromised = without(unpromised, ahead->cards);
    standing.blockers.push_back(&*ahead);
    standing.behind_others = length(unpromised) < own.count;
  }
  for (const Request& other : all) {
    const Strings cards = is_rival_holder(own, other) ? common(own.cards, other.taken) : Strings();
    for (const std::string& card : cards) intern(standing.held, card);
    if (!cards.empty() && !standing.behind_others) standing.blockers.push_back(&other);
  }
  standing.open = without(unpromised, standing.held);
  standing.promised = without(without(own.cards, unpromised), standing.held);
  return standing;
}

bool is_contested(const Request& own, const std::vector<Request>& all) {
  return std::any_of(all.begin(), all.end(), [&](const Request& other) {
    return is_rival_holder(own, other) && !common(own.taken, other.taken).empty();
  });
}

bool is_unsettled(const Request& own, const std::vector<Request>& all) {
  return std::any_of(all.begin(), all.end(), [&](const Request& other) {
    if (other.id == own.id || other.stage == Stage::kHolding || common(own.cards, other.cards).empty())
      return false;
    return other.stage == Stage::kTaking ||
           length(without(standing_of(other, all).open, other.outsiders)) >= other.count;
  });
}

std::string why_waiting(const Request& own, const std::vector<Request>& all) {
  const Standing standing = standing_of(own, all);
  std::vector<const Request*> holders;
  std::vector<const Request*> ahead;
  bool before = true;
  for (const Request& other : all) {
    before = before && other.id != own.id;
    if (is_rival_holder(own, other) && !common(own.cards, other.taken).empty()) holders.push_back(&other);
    if (before && keeps_cards(other) && other.within == own.within && !common(own.cards, other.cards).empty())
      ahead.push_back(&other);
  }
  Strings reasons;
  if (!ahead.empty()) reasons.push_back("behind " + named(ahead));
  if (!holders.empty())
    reasons.push_back(sformat("GPU {} held by {}", own.labels_of(standing.held), named(holders)));
  if (const Strings outsiders = without(own.outsiders, standing.held); !outsiders.empty())
    reasons.push_back(sformat("GPU {} in use without a reservation", own.labels_of(outsiders)));
  return reasons.empty() ? "about to start" : join(reasons, ", and ");
}

Ints close_together(const Node& node, const Ints& free, int count) {
  const auto gaps = [&](int gpu, const Ints& others) {
    std::int64_t sum = 0;
    for (const int other : others)
      sum += other == gpu ? 0 : placement::gap_between(node, node.gpus[gpu], node.gpus[other]);
    return sum;
  };
  Ints best;
  std::pair<std::int64_t, std::int64_t> best_cost;
  for (const int seed : free) {
    Ints rest = filtered(free, [&](int gpu) { return gpu != seed; });
    std::stable_sort(rest.begin(), rest.end(),
                     [&](int one, int other) { return gaps(one, {seed}) < gaps(other, {seed}); });
    Ints chosen{seed};
    chosen.insert(chosen.end(), rest.begin(), rest.begin() + count - 1);
    rest.erase(rest.begin(), rest.begin() + count - 1);
    std::pair<std::int64_t, std::int64_t> cost;
    for (const int gpu : chosen) cost = {cost.first + gaps(gpu, chosen), cost.second - gaps(gpu, rest)};
    if (best.empty() || cost < best_cost) std::tie(best, best_cost) = std::pair(chosen, cost);
  }
  std::sort(best.begin(), best.end());
  return best;
}

}  // namespace gpuseat::reserve
