#include "batch/sizing.h"

#include <cmath>

namespace gpuseat::batch {
namespace {

int cards_of(const Needs& needs) { return static_cast<int>(std::ceil(needs.gpus.value_or(1))); }
int ranks_on_each_card(const Needs& needs) {
  return divide_up(needs.ranks.value_or(1), std::max(cards_of(needs), 1));
}

}  // namespace

void Workload::add(const Needs& needs) {
  tasks = std::min(tasks + 1, admit::kUnlimited);
  states_sizes = states_sizes || needs.says_size();
  shares_within_task = shares_within_task ||
                       (needs.gpus != 0 && (ranks_on_each_card(needs) > 1 || needs.gpus.value_or(1) < 1));
  shares_gpus = shares_gpus || shares_within_task || !needs.gpus;
}

admit::Demand demand_of(const Needs& needs, const BatchOptions& options, bool has_gpus) {
  admit::Demand demand{.cards = has_gpus || needs.gpus > 0 ? cards_of(needs) : 1,
                       .fraction = has_gpus ? std::min(needs.gpus.value_or(0), 1.0) : 0,
                       .memory_mib = needs.gpu_mib.value_or(0),
                       .processes = ranks_on_each_card(needs),
                       .seconds = needs.seconds};
  if (!has_gpus && needs.gpus > 0) demand.cards = admit::kUnlimited;
  // Ranks spin while they wait for each other, and no card limits the tasks without one. Whoever gives the
  // number of tasks has chosen to share cores.
  const bool needs_own_cores = (needs.ranks > 1 || demand.cards == 0) && !options.per_gpu && !options.slots;
  demand.cores =
      needs.cores.value_or(options.cores_per_task.value_or(needs_own_cores ? needs.ranks.value_or(1) : 0));
  return demand;
}

int spread_slots(int slots, const Ints& most_on_each) {
  const auto room_at = [&](int each) {
    int room = 0;
    for (const int most : most_on_each) room += std::min(each, most);
    return room;
  };
  const int most = std::ranges::max(most_on_each);
  int each = std::min(divide_up(slots, length(most_on_each)), most);
  while (room_at(each) < slots && each < most) ++each;
  return each;
}

std::string why_it_never_fits(const admit::Demand& demand, const admit::Capacity& capacity, bool has_gpus) {
  if (admit::admit(demand, {}, {}, capacity, admit::Backfill::kWithoutDelay, 0).grant) return "";
  IdSet cores;
  std::int64_t most_mib = 0;
  int most_processes = 0;
  for (const admit::Card& card : capacity.cards) {
    for (const int core : card.cores) cores.add(core);
    most_mib = std::max(most_mib, card.memory_mib.value_or(0));
    most_processes = std::max(most_processes, card.most_processes);
  }
  if (demand.cards > length(capacity.cards))
    return sformat("the batch has {}", counted(has_gpus ? capacity.cards.size() : 0, "GPU"));
  if (demand.cores > cores.count()) return sformat("the batch has {}", counted(cores.count(), "core"));
  if (most_mib > 0 && demand.memory_mib > most_mib)
    return sformat("no GPU has more than {} MiB free", most_mib);
  if (demand.processes > most_processes)
    return sformat("a GPU takes no more than {}", counted(most_processes, "rank"));
  return "too few GPUs have that much free";
}

}  // namespace gpuseat::batch
