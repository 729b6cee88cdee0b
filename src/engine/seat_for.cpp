#include "engine/seat_for.h"

#include "placement/nearness.h"
#include "placement/seating.h"

namespace gpuseat::engine {
namespace {

const Seat& seat_of_card(const Plan& whole, int card) {
  return *std::ranges::find_if(
      whole.seats, [&](const Seat& seat) { return seat.gpus.empty() || seat.gpus.front() == card; });
}

}  // namespace

Seat seat_for(const admit::Grant& grant, const Plan& whole) {
  Seat seat;
  for (const int card : grant.cards) append(seat.gpus, seat_of_card(whole, card).gpus);
  seat.nic = (grant.cards.empty() ? whole.seats.front() : seat_of_card(whole, grant.cards.front())).nic;
  const IdSet near = placement::near_cpus(whole.node, seat.gpus);
  const CoreAllocation& owned = whole.allocation.cores;
  for (int at = 0; at < length(whole.node.cores); ++at) {
    Core core = owned.keep || grant.cores.has(at) ? whole.node.cores[at] : Core();
    core.cpus = core.cpus & owned.pool;
    if (!core.cpus.empty()) placement::add_core(seat, core, near);
  }
  return seat;
}

Ints nearest_cores(const Plan& whole, int card, const IdSet& cpus) {
  const Node& node = whole.node;
  const Ints distances =
      placement::distances_to(node, placement::near_cpus(node, seat_of_card(whole, card).gpus), node.cores);
  Ints cores = filtered(first_numbers(length(node.cores)),
                        [&](int at) { return node.cores[at].cpus.intersects(cpus); });
  std::stable_sort(cores.begin(), cores.end(),
                   [&](int one, int other) { return distances[one] < distances[other]; });
  return cores;
}

void deal_tiles(Plan& plan) {
  const Ints owned = plan.allocation.gpus.positions();
  std::map<int, int> turns;
  for (Seat& seat : plan.seats) {
    for (int& gpu : seat.gpus) {
      if (holds(owned, gpu)) continue;
      const Ints tiles =
          filtered(owned, [&](int tile) { return plan.node.gpus[tile].index == plan.node.gpus[gpu].index; });
      gpu = tiles[turns[gpu]++ % length(tiles)];
    }
  }
}

}  // namespace gpuseat::engine
