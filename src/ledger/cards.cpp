#include "ledger/cards.h"

#include "placement/nearness.h"

namespace gpuseat::ledger {

std::string card_name(const Node& node, int gpu) {
  const Gpu& card = node.gpus[gpu];
  if (card.at.pci.empty()) return card.uuid;
  const auto alike = [&](const Gpu& other) { return other.at.pci == card.at.pci && other.part == card.part; };
  const auto partition = std::count_if(node.gpus.begin(), node.gpus.begin() + gpu, alike);
  return card.at.pci + (card.part.empty() ? "" : "/" + card.part) +
         (partition == 0 ? "" : sformat("#{}", partition));
}

Strings card_names(const Node& node, const Ints& gpus) {
  Strings names;
  for (const int gpu : gpus) names.push_back(card_name(node, gpu));
  return names;
}

void name_cards(Entry& entry, const Node& node, const Ints& gpus) {
  entry.cards = card_names(node, gpus);
  entry.labels.clear();
  for (const int gpu : gpus) entry.labels.push_back(node.gpus[gpu].label());
}

int load_on(const std::string& card, const Entries& users) {
  int load = 0;
  for (const Entry& user : users) {
    if (const int at = position(user.taken, card); at >= 0 && user.kind != Kind::kReservation)
      load += user.loads[at];
  }
  return load;
}

int load_on(const Core& core, const Entries& users) {
  return static_cast<int>(
      std::ranges::count_if(users, [&](const Entry& user) { return user.cpus.intersects(core.cpus); }));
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

Ints cheapest(const Node& node, const Ints& gpus, int count, const std::function<double(int gpu)>& cost) {
  std::vector<double> costs;
  for (const int gpu : gpus) costs.push_back(cost(gpu));
  std::sort(costs.begin(), costs.end());
  const double most = costs.at(count - 1);
  Ints chosen = filtered(gpus, [&](int gpu) { return cost(gpu) < most; });
  append(chosen, close_together(node, filtered(gpus, [&](int gpu) { return cost(gpu) == most; }),
                                count - length(chosen)));
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

}  // namespace gpuseat::ledger
