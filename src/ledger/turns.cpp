#include "ledger/turns.h"

#include <deque>

#include "ledger/cards.h"
#include "placement/nearness.h"

namespace gpuseat::ledger {
namespace {

constexpr int kMostNamed = 3;
constexpr double kRounding = 1e-6;
constexpr double kPartRounding = 1e-3;

/// A request made inside a reservation deals out that reservation's cards.
bool is_other_holder(const Entry& own, const Entry& other) {
  return other.id != own.id && other.stage != Stage::kWaiting && !holds(own.within, other.id);
}

bool is_rival_holder(const Entry& own, const Entry& other) {
  return is_other_holder(own, other) && !makes_way(own, other);
}

/// Those that a waiter ahead keeps from `own`. It cannot have an idle holder's, so background work may.
Strings cards_kept(const Entry& own, const Entry& ahead, const Entries& all) {
  Strings cards = ahead.cards;
  if (!own.background || ahead.background) return cards;
  for (const Entry& other : all) {
    if (other.loan != Loan::kNone) cards = without(cards, other.taken);
  }
  return cards;
}

double fraction_held(const std::string& card, const Entries& holders) {
  double fraction = 0;
  for (const Entry& holder : holders) fraction += holder.demand_on(card).fraction;
  return fraction;
}

/// Puts the question to admit::admit, which knows cards by number. Those of `own` come first. `ahead` has
/// the nearest first.
admit::Verdict verdict_on(const Entry& own, const std::vector<const Entry*>& ahead, const Entries& all,
                          std::optional<double> now) {
  Strings names;
  admit::Capacity capacity;
  const auto numbers = [&](const Entry& entry, const Strings& cards) {
    Ints found;
    for (const std::string& card : cards) {
      const int number = found.emplace_back(intern(names, card));
      if (number == length(capacity.cards)) capacity.cards.push_back({number});
      if (const int mib = entry.memory_of(card); mib > 0) capacity.cards[number].memory_mib = mib;
    }
    return found;
  };
  const auto demand_of = [&](const Entry& entry) {
    admit::Demand demand = entry.demand();
    demand.eligible = numbers(entry, entry.cards);
    if (now && entry.time_limit) demand.seconds = entry.end_after(0);
    return demand;
  };
  const admit::Demand demand = demand_of(own);
  std::vector<admit::Demand> waiting;
  waiting.reserve(ahead.size());
  for (const Entry* other : ahead) {
    waiting.push_back(demand_of(*other));
    if (own.background) waiting.back().eligible = numbers(*other, cards_kept(own, *other, all));
  }
  std::ranges::reverse(waiting);
  std::deque<admit::Grant> grants;
  admit::Grants held;
  for (const Entry& other : all) {
    if (!is_rival_holder(own, other)) continue;
    admit::Grant& grant = grants.emplace_back(admit::Grant{other.demand(), numbers(other, other.taken)});
    if (now && other.time_limit)
      grant.ends = other.end_after(other.stage == Stage::kHolding ? static_cast<double>(other.since) : *now);
    held.push_back(&grant);
  }
  return admit::admit(demand, waiting, held, capacity, admit::Backfill::kWithoutDelay, now.value_or(0));
}

Strings own_cards(const Entry& own, Ints numbers) {
  std::ranges::sort(numbers);
  Strings cards;
  for (const int number : numbers) {
    if (number < length(own.cards)) cards.push_back(own.cards[number]);
  }
  return cards;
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

bool has_caps(const Entry& request) {
  return request.caps != Caps() && request.count > 0 && request.within.empty() && !request.background;
}

/// Whether its user would be past a cap with so much more.
bool exceeds_caps(const Entry& request, const Entries& all, double gpus, int requests) {
  if (!has_caps(request)) return false;
  const Holdings held = holdings_of(request.user, all);
  return (request.caps.gpus > 0 && held.gpus + gpus > request.caps.gpus + kPartRounding) ||
         (request.caps.requests > 0 && held.requests + requests > request.caps.requests);
}

/// Whether it must wait for one of its user's own to end, or stands behind that user's first, which must.
bool is_capped(const Entry& waiter, const Entries& all) {
  if (!has_caps(waiter)) return false;
  const auto first = std::ranges::find_if(all, [&](const Entry& other) {
    return other.user == waiter.user && has_caps(other) && keeps_cards(other);
  });
  return exceeds_caps(waiter, all, waiter.gpus(), 1) ||
         (first != all.end() && comes_before(*first, waiter) && exceeds_caps(*first, all, first->gpus(), 1));
}

/// How many of so many more whole cards an elastic request may have.
int within_range(const Entry& own, int more, const Entries& all) {
  more = std::min(more, own.most - length(own.taken));
  while (more > 0 && exceeds_caps(own, all, more, 0)) --more;
  return std::max(more, 0);
}

bool is_rival_waiter(const Entry& own, const Entry& other, const Entries& all) {
  return other.within == own.within && keeps_cards(other) &&
         !common(own.cards, cards_kept(own, other, all)).empty() &&
         ((other.user == own.user && !own.background) || !is_capped(other, all));
}

/// One that is not among them stands before its user's later ones.
Entries::const_iterator position_of(const Entry& own, const Entries& all) {
  const auto found = std::ranges::find(all, own.id, &Entry::id);
  return found != all.end() ? found : std::ranges::find_if(all, [&](const Entry& other) {
    return other.user == own.user && comes_before(own, other);
  });
}

/// Sets a standing's blockers to the waiters that count against it, of all users or of its own alone, and
/// says whether it is behind those. Takes `now` away where it is too far back to backfill.
Standing waiters_ahead(const Entry& own, const Entries& all, bool of_all_users, std::optional<double>& now) {
  Standing standing;
  std::vector<const Entry*> nearest;
  Strings uncontested = own.cards;
  // Nearest first, so that in a long queue each watches only the one before it.
  for (auto ahead = std::make_reverse_iterator(position_of(own, all));
       ahead != all.rend() && (now || length(uncontested) >= own.count); ++ahead) {
    const bool is_own = ahead->user == own.user && ahead->background == own.background;
    if ((!of_all_users && !is_own) || !is_rival_waiter(own, *ahead, all)) continue;
    const Strings kept = cards_kept(own, *ahead, all);
    if (length(uncontested) >= own.count && !common(uncontested, kept).empty()) {
      uncontested = without(uncontested, kept);
      standing.blockers.push_back(&*ahead);
    }
    if (now) nearest.push_back(&*ahead);
    if (!now || length(nearest) <= kBackfillDepth) continue;
    // Once that one has gone, it may be near enough to the front.
    now.reset();
    intern(standing.blockers, &*ahead);
  }
  if (now) standing.blockers = nearest;
  standing.behind_others = !now && length(uncontested) < own.count;
  return standing;
}

/// Why another user's request is ahead.
std::string_view turn_text(const Entry& own, const Entry& other, const Entries& all) {
  if (own.background) return other.background ? "" : " (background work goes last)";
  if (other.priority > own.priority) return " (a higher priority)";
  if (other.user == own.user) return "";
  const double more = holdings_of(other.user, all).gpus - holdings_of(own.user, all).gpus;
  if (more != 0) return more < 0 ? " (a user who holds less)" : " (a user who has waited for a day)";
  return other.arrival > own.arrival ? " (a user who has had less of late)" : "";
}

std::string cap_text(const Entry& own, const Entries& all) {
  const Holdings held = holdings_of(own.user, all);
  return exceeds_caps(own, all, 0, 1) && own.caps.requests > 0 && held.requests >= own.caps.requests
             ? sformat("its user holds {}, and the site allows {}", counted(held.requests, "reservation"),
                       own.caps.requests)
             : sformat("its user holds {:g} of the {} that the site allows", held.gpus,
                       counted(own.caps.gpus, "GPU"));
}

std::string named(const std::vector<const Entry*>& requests, bool has_more = false) {
  Strings ids;
  for (int i = 0; i < std::min(length(requests), kMostNamed); ++i) ids.push_back(requests[i]->id);
  return join(ids, ", ") + (has_more ? " and more"
                            : length(requests) > kMostNamed
                                ? sformat(" and {} more", length(requests) - kMostNamed)
                                : "");
}

}  // namespace

Standing standing_of(const Entry& own, const Entries& all, std::optional<double> now) {
  if (!own.time_limit || own.background) now.reset();
  // A user's own requests keep their order whatever happens, so most waiters need not look further.
  Standing standing = waiters_ahead(own, all, false, now);
  const bool is_behind_own = standing.behind_others;
  if (!is_behind_own) standing = waiters_ahead(own, all, true, now);
  const admit::Verdict verdict = verdict_on(own, standing.blockers, all, now);
  standing.held = own_cards(own, verdict.full);
  standing.promised = own_cards(own, verdict.promised);
  standing.open = own_cards(own, verdict.open);
  standing.awaits_turn =
      !standing.promised.empty() &&
      std::ranges::any_of(standing.blockers, [&](const Entry* other) { return other->user != own.user; });
  if (is_behind_own) return standing;
  const bool capped = is_capped(own, all);
  if (capped) append(standing.promised, std::exchange(standing.open, {}));
  // Any holder's end may make it the turn of this one's user.
  for (const Entry& other : all) {
    const bool is_own_users = other.user == own.user && other.id != own.id;
    if ((is_other_holder(own, other) && (is_own_users || !common(own.cards, other.taken).empty())) ||
        (capped && is_own_users && keeps_cards(other) && comes_before(other, own)))
      intern(standing.blockers, &other);
  }
  return standing;
}

bool makes_way(const Entry& own, const Entry& other) {
  return other.guarded && is_other_holder(own, other) &&
         (own.background ? other.loan != Loan::kNone : other.background);
}

bool is_crowded(const Entry& own, const Entries& all) {
  Entry plain = own;
  plain.background = false;
  // Background work that is only taking its cards steps back for other background work by itself. Any other
  // request must see that happen, since it may have had its last look already.
  Entries present = filtered(all, [&](const Entry& other) {
    return other.loan != Loan::kLent &&
           !(own.background && other.background && other.stage == Stage::kTaking);
  });
  for (Entry& other : present) other.background = false;
  return !common(own.taken, own_cards(own, verdict_on(plain, {}, present, std::nullopt).full)).empty();
}

Offer offer_of(const Offer& offer, const Strings& cards) {
  const Strings names = card_names(offer.node, offer.gpus);
  Offer part{offer.node};
  for (const std::string& card : cards) {
    part.gpus.push_back(offer.gpus.at(position(names, card)));
    part.cpus.push_back(offer.cpus.at(position(names, card)));
  }
  return part;
}

Entries holders_of(const std::string& card, const Entry& own, const Entries& all) {
  Entries holders;
  for (const Entry& other : all) {
    if (is_rival_holder(own, other) && holds(other.taken, card)) holders.push_back(other);
  }
  return holders;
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
    // The user's own fullest card; then an empty one, if possible with nobody to make way, and
    // without a launch that reserved nothing.
    const bool has_guest = std::ranges::any_of(
        all, [&](const Entry& other) { return makes_way(own, other) && holds(other.taken, card); });
    if (holders.empty())
      return (load_on(card, launches) > 0 && !has_guest ? 0.75 : 0) + (has_guest ? 0.5 : 0);
    return has_strangers ? 1 + fraction_held(card, holders) : -fraction_held(card, holders);
  };
  const int count = std::max(own.count, within_range(own, length(open), all));
  State state{Stage::kTaking};
  for (const int gpu : count == 0 ? Ints() : cheapest(offer.node, gpus, count, cost))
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
  return !common(own.taken, own_cards(own, verdict_on(own, {}, all, std::nullopt).full)).empty() ||
         cpus_of(own, own.taken, all, offer) != own.cpus || exceeds_caps(own, all, 0, 0);
}

Strings cards_to_gain(const Entry& own, const Entries& all) {
  Strings free = without(own.cards, own.taken);
  for (const Entry& other : all) {
    if (is_rival_holder(own, other)) free = without(free, other.taken);
    if (is_rival_waiter(own, other, all)) free = without(free, other.cards);
  }
  free.resize(within_range(own, length(free), all));
  return free;
}

Recall cards_to_give_back(const Entry& own, const Entries& all) {
  const double held = holdings_of(own.user, all, own.background).gpus;
  for (const Entry& other : all) {
    if (!is_rival_waiter(own, other, all) || other.precedence() < own.precedence() || is_capped(other, all))
      continue;
    const int lacking =
        other.count - length(without(standing_of(other, all, std::nullopt).open, other.unavailable));
    // Without the second half, a user with many jobs would take all but the last card.
    const bool is_due = other.precedence() > own.precedence() ||
                        (other.user != own.user &&
                         holdings_of(other.user, all, own.background).gpus < std::max(held - 1, 1.0));
    if (is_due && lacking > 0 && lacking <= length(own.taken) - own.count &&
        lacking <= length(common(own.taken, other.cards)))
      return {lacking, common(own.taken, other.cards)};
  }
  return {};
}

bool is_unsettled(const Entry& own, const Entries& all, double now) {
  return std::any_of(all.begin(), all.end(), [&](const Entry& other) {
    if (other.id == own.id || other.stage == Stage::kHolding || common(own.cards, other.cards).empty())
      return false;
    return other.stage == Stage::kTaking ||
           length(without(standing_of(other, all, now).open, other.unavailable)) >= other.count;
  });
}

Entries front_of(const Entries& all) {
  Entries front;
  int waiters = 0;
  for (const Entry& one : all) {
    if (one.stage != Stage::kWaiting || ++waiters <= kMostEstimated) front.push_back(one);
  }
  return front;
}

Strings order_of_cancelling(Strings ids, const Entries& all) {
  std::map<std::string, int> steps;
  for (int place = 0; place < length(all); ++place)
    steps[all[place].id] = length(all) - (all[place].stage == Stage::kHolding ? -1 : place);
  std::ranges::reverse(ids);
  std::ranges::stable_sort(ids, {}, [&](const std::string& id) { return steps[id]; });
  return ids;
}

std::map<std::string, double> latest_starts(const Entries& requests, double now) {
  Entries all = filtered(front_of(requests), [](const Entry& one) { return !one.background; });
  std::map<std::string, double> starts;
  const auto end_of = [&](const Entry& one) {
    if (one.stage == Stage::kWaiting) return HUGE_VAL;
    return one.end_after(starts.contains(one.id) ? starts.at(one.id) : static_cast<double>(one.since));
  };
  const auto start = [&](Entry& waiter) {
    if (!keeps_cards(waiter) || waiter.count == 0) return false;
    // Without backfill, which a holder that ends early can spoil.
    Strings open = without(standing_of(waiter, all, std::nullopt).open, waiter.unavailable);
    if (length(open) < waiter.count) return false;
    open.resize(waiter.count);
    static_cast<State&>(waiter) = {Stage::kHolding, open};
    starts[waiter.id] = now;
    return true;
  };
  while (!all.empty()) {
    // Users who hold alike stay in the order that they have now.
    std::map<uid_t, double> held;
    for (const Entry& one : all) held[one.user] += one.taken.empty() ? 0 : one.gpus();
    std::ranges::stable_sort(all, {},
                             [&](const Entry& one) { return std::pair(-one.priority, held[one.user]); });
    if (std::ranges::any_of(all, std::ref(start))) continue;
    const auto next = std::ranges::min_element(all, {}, end_of);
    if (std::isinf(end_of(*next))) break;
    now = std::max(now, end_of(*next));
    all.erase(next);
  }
  return starts;
}

std::string part_text(const admit::Part& part) {
  if (part.fraction == 0) return sformat("{} MiB", part.memory_mib);
  const double parts = 1 / part.fraction;
  return std::abs(parts - std::round(parts)) < kRounding ? sformat("1/{:.0f}", parts)
                                                         : sformat("{:.3g}", part.fraction);
}

std::string wanted_text(const Entry& request) {
  if (request.most > request.count) return sformat("{} to {} GPUs", request.count, request.most);
  return request.part ? part_text(*request.part) + " of a GPU" : counted(request.count, "GPU");
}

std::string why_waiting(const Entry& own, const Entries& all) {
  if (own.suspended) return own.obstacle;
  if (own.stage == Stage::kTaking && is_crowded(own, all))
    return sformat("GPU {} is being cleared for it", own.labels_of(own.taken));
  if (own.count == 0) return own.obstacle.empty() ? "until its user has a core free" : own.obstacle;
  const Standing standing = standing_of(own, all, std::nullopt);
  std::vector<const Entry*> holders;
  std::vector<const Entry*> ahead;
  const Entry* const place = std::to_address(position_of(own, all));
  for (const Entry& other : all) {
    if (is_rival_holder(own, other) && !common(standing.held, other.taken).empty()) holders.push_back(&other);
    if (&other < place && is_rival_waiter(own, other, all)) ahead.push_back(&other);
  }
  Strings reasons;
  const bool is_past_front = length(ahead) == kMostEstimated;
  if (exceeds_caps(own, all, own.gpus(), 1)) reasons.push_back(cap_text(own, all));
  if (!ahead.empty())
    reasons.push_back(
        sformat("behind {}{}", named(ahead, is_past_front), turn_text(own, *ahead.front(), all)));
  if (!holders.empty())
    reasons.push_back(sformat("GPU {} held by {}", own.labels_of(standing.held), named(holders)));
  if (!without(own.unavailable, standing.held).empty()) reasons.push_back(own.obstacle);
  return reasons.empty() ? "about to start" : join(reasons, ", and ");
}

}  // namespace gpuseat::ledger
