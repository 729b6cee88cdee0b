#include "ledger/spreading.h"

#include "ledger/cards.h"
#include "placement/nearness.h"
#include "placement/sharing.h"

namespace gpuseat::ledger {
namespace {

Entries reservations_among(const Entries& others) {
  return filtered(others, [](const Entry& other) { return other.kind == Kind::kReservation; });
}

bool is_reserved(const std::string& card, const Entries& others) {
  return std::ranges::any_of(others, [&](const Entry& other) {
    return other.kind == Kind::kReservation && holds(other.taken, card);
  });
}

Ints gpus_in_use(const Plan& plan) {
  Ints gpus;
  for (const int rank : plan.known_ranks()) {
    for (const int gpu : plan.seats[rank].gpus) intern(gpus, gpu);
  }
  return gpus;
}

/// The cards to keep of the launch's.
Ints cards_to_keep(const Plan& alone, const Entries& others) {
  Ints all = alone.allocation.gpus.positions();
  const Options& options = alone.options;
  if (all.empty() || alone.allocation.gpus.handed_of || !options.map_gpu.empty() ||
      options.visible == Visibility::kKeep || !can_leave_out_cards(alone))
    return all;
  const auto name = [&](int gpu) { return card_name(alone.node, gpu); };
  const Ints free = filtered(all, [&](int gpu) { return !is_reserved(name(gpu), others); });
  // Ranks that pick their card by their number need as many as before.
  const int least =
      options.gpus_per_rank.value_or(1) * (alone.visible == Visibility::kKeep ? alone.allocation.ranks : 1);
  Ints usable = length(free) >= least ? free : all;
  const Ints used = gpus_in_use(alone);
  if (length(used) >= length(usable) || alone.visible != Visibility::kOwn) return usable;
  const auto cost = [&](int gpu) { return load_on(name(gpu), others) + (holds(free, gpu) ? 0.0 : 1e9); };
  if (std::ranges::all_of(used, [&](int gpu) { return cost(gpu) == 0; })) return used.empty() ? all : used;
  return cheapest(alone.node, usable, length(used), cost);
}

/// Empty for all of the launch's.
IdSet cores_to_keep(const Plan& alone, const Ints& gpus, const Entries& others) {
  const CoreAllocation& owned = alone.allocation.cores;
  const std::vector<Core> cores = placement::cores_within(alone.node, owned.pool);
  const auto is_used = [&](const Core& core) { return load_on(core, others) > 0; };
  if (owned.keep || owned.pool != owned.common || owned.granted_count || alone.options.cpus ||
      std::ranges::none_of(cores, is_used))
    return {};
  const Entries reservations = reservations_among(others);
  const int ranks = alone.allocation.ranks;
  const auto each = alone.options.cores_per_rank;
  const int cards = length(alone.allocation.gpus.gpus);
  const int unreserved =
      length(filtered(cores, [&](const Core& core) { return load_on(core, reservations) == 0; }));
  int wanted = length(gpus) < cards ? length(cores) * length(gpus) / cards : length(cores);
  if (unreserved > 0) wanted = std::min(wanted, unreserved);
  wanted = each ? *each * ranks : std::max(wanted, ranks);
  if (wanted >= length(cores)) return {};

  const Ints distances = placement::distances_to(alone.node, placement::near_cpus(alone.node, gpus), cores);
  // A rank that asked for its own cores loses more by sharing them than by a far one.
  const auto cost = [&](int core) {
    const int load = load_on(cores[core], others);
    return std::tuple(load_on(cores[core], reservations), each ? load : 0, distances[core], load, core);
  };
  std::vector<decltype(cost(0))> costs;
  for (int core = 0; core < length(cores); ++core) costs.push_back(cost(core));
  std::sort(costs.begin(), costs.end());
  IdSet cpus;
  for (int i = 0; i < wanted; ++i) cpus |= cores[std::get<4>(costs[i])].cpus;
  return cpus;
}

/// For each batch, its cards: the same number for all, as far as what each can use allows.
std::vector<Strings> deal_cards(const std::vector<Strings>& usable) {
  const Ints batches = first_numbers(length(usable));
  const auto takers = [&](const std::string& card) {
    return filtered(batches, [&](int batch) { return holds(usable[batch], card); });
  };
  Strings cards;
  for (const Strings& some : usable) {
    for (const std::string& card : some) intern(cards, card);
  }
  std::ranges::sort(cards, {}, [&](const std::string& card) { return std::pair(takers(card).size(), card); });
  std::vector<Strings> dealt(usable.size());
  for (const std::string& card : cards) {
    const auto need = [&](int batch) { return std::pair(dealt[batch].size(), usable[batch].size()); };
    dealt[std::ranges::min(takers(card), {}, need)].push_back(card);
  }
  const auto sharers = [&](const std::string& card) {
    return std::ranges::count_if(dealt, [&](const Strings& some) { return holds(some, card); });
  };
  for (const int batch : batches) {
    if (dealt[batch].empty() && !usable[batch].empty())
      dealt[batch].push_back(std::ranges::min(usable[batch], {}, sharers));
  }
  return dealt;
}

/// The `turn`-th of `parts` slices. Where cores are too few, slices share them.
IdSet slice_of(const std::vector<Core>& cores, int turn, int parts) {
  const int first = length(cores) * turn / parts;
  const int end = std::min(length(cores), std::max(first + 1, length(cores) * (turn + 1) / parts));
  IdSet cpus;
  for (int core = first; core < end; ++core) cpus |= cores[core].cpus;
  return cpus;
}

}  // namespace

bool can_leave_out_cards(const Plan& plan) {
  return std::ranges::none_of(plan.allocation.gpus.positions(), [&](int gpu) {
    return plan.node.gpus[gpu].uuid.empty() && !plan.node.gpus[gpu].part.empty();
  });
}

Narrowing keep_apart(const Plan& alone, const Entries& others) {
  const Ints kept = cards_to_keep(alone, others);
  Narrowing narrowing{card_names(alone.node, without(alone.allocation.gpus.positions(), kept)),
                      cores_to_keep(alone, kept, others)};
  // Cards that the plan does not use anyway need not be left out of it.
  if (narrowing.cpus.empty() && alone.visible == Visibility::kOwn &&
      without(gpus_in_use(alone), kept).empty())
    return {};
  return narrowing;
}

Entry entry_for(const Plan& plan) {
  Entry entry;
  entry.kind = Kind::kRun;
  entry.stage = Stage::kHolding;
  const Ints gpus = gpus_in_use(plan);
  name_cards(entry, plan.node, gpus);
  entry.taken = entry.cards;
  const Ints loads = placement::ranks_per_gpu(plan);
  for (const int gpu : gpus) entry.loads.push_back(loads[gpu]);
  entry.under_mps = !plan.daemons.empty();
  for (const int rank : plan.known_ranks()) entry.cpus |= plan.seats[rank].cpus;
  return entry;
}

Warnings clashes(const Entry& own, const Entries& others) {
  Strings reserved;
  Strings holders;
  Strings sliced;
  Ints neighbours;
  for (const Entry& other : others) {
    const Strings cards = common(own.taken, other.taken);
    if (cards.empty()) continue;
    if (other.kind == Kind::kReservation) {
      append(reserved, cards);
      holders.push_back(other.id);
    } else if (other.user == own.user && !(other.under_mps && own.under_mps)) {
      append(sliced, cards);
      neighbours.push_back(other.process.pid);
    }
  }
  Warnings warnings;
  if (!reserved.empty()) {
    warnings.push_back({"reserved-gpu",
                        sformat("GPU {} is reserved by request {}, and this launch uses it all the same",
                                own.labels_of(reserved), holders.front()),
                        "wait your turn with --reserve, and see who has it with `gpuseat queue`"});
  }
  if (!sliced.empty()) {
    warnings.push_back(
        {"time-sliced",
         sformat(
             "another launch of yours (process {}) uses GPU {} too, so they take turns on it, which is slow",
             neighbours.front(), own.labels_of(sliced)),
         "to run N side by side, start each with --reserve 1/N, or with --mps on"});
  }
  return warnings;
}

std::vector<Unit> divide_among_batches(const Entry& own, std::vector<Unit> units, const Entries& others,
                                       const Node& node) {
  const std::string cores_only = "cores";
  const auto is_free = [&](const Unit& unit) {
    return std::ranges::none_of(unit.cards,
                                [&](const std::string& card) { return is_reserved(card, others); });
  };
  if (std::ranges::any_of(units, is_free)) units = filtered(units, is_free);
  const auto name_of = [&](const Unit& unit) { return unit.cards.empty() ? cores_only : unit.cards.front(); };

  Entries batches = filtered(others, [&](const Entry& other) {
    return other.kind == Kind::kBatch &&
           (!other.cards.empty() || other.narrowing.cpus.intersects(own.narrowing.cpus));
  });
  batches.push_back(own);
  std::ranges::sort(batches, {}, [](const Entry& batch) { return std::pair(batch.arrival, batch.id); });
  const int self = static_cast<int>(std::ranges::find(batches, own.id, &Entry::id) - batches.begin());
  std::vector<Strings> usable;
  for (const Entry& batch : batches) {
    const Strings free =
        filtered(batch.cards, [&](const std::string& card) { return !is_reserved(card, others); });
    usable.push_back(batch.cards.empty() ? Strings{cores_only} : free.empty() ? batch.cards : free);
  }
  usable[self].clear();
  for (const Unit& unit : units) usable[self].push_back(name_of(unit));

  const std::vector<Strings> dealt = deal_cards(usable);
  std::erase_if(units, [&](const Unit& unit) { return !holds(dealt[self], name_of(unit)); });
  for (Unit& unit : units) {
    const Ints sharers = filtered(first_numbers(length(batches)),
                                  [&](int batch) { return holds(dealt[batch], name_of(unit)); });
    const Ints on_these_cores = filtered(sharers, [&](int batch) {
      return batch == self || batches[batch].narrowing.cpus.intersects(unit.cpus);
    });
    unit.batches = length(sharers);
    unit.cpus = slice_of(placement::cores_within(node, unit.cpus), position(on_these_cores, self),
                         length(on_these_cores));
  }
  return units;
}

}  // namespace gpuseat::ledger
