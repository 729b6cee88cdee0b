#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/id_set.h"
#include "base/lists.h"

/// Who may start now, and where. There is no I/O and no clock in here. The ledger asks this of the node for
/// each reservation, and the engine asks it of its own cards for each task.
namespace gpuseat::admit {

inline constexpr int kUnlimited = 1 << 20;

/// What a task or a reservation wants.
struct Demand {
  int cards = 1;
  /// Of each card. One that is 0 follows from the other, and if both are, it gets what any task gets.
  double fraction = 0;
  std::int64_t memory_mib = 0;
  int processes = 1;  ///< on each card
  int cores = 0;      ///< that are to be its alone; with 0 it gets its part of its cards' cores
  std::optional<double> seconds = {};
  int most_beside = kUnlimited;  ///< on its cards
  Ints eligible = {};            ///< the cards that would do; empty for all
  /// Different users share a card only if both are willing.
  int user = 0;
  bool admits_other_users = false;
  int id = -1;  ///< of the one who waits

  bool operator==(const Demand&) const = default;
};

/// What one that has started holds.
struct Grant {
  Demand demand;
  Ints cards = {};
  IdSet cores = {};
  std::optional<double> ends = {};  ///< at the latest
  int overtook = -1;                ///< the id of the one that waited ahead when it started
};

struct Card {
  int id = 0;
  std::optional<std::int64_t> memory_mib = {};
  Ints cores = {};  ///< nearest first
  /// So many fill it that state no fraction. With 0, their fraction follows from their memory.
  int usual_tasks = 0;
  int most_tasks = kUnlimited;
  int most_processes = kUnlimited;
  /// Usual tasks beyond those that fill it, which get as many cores as the others.
  int spare_tasks = 0;
};

/// What there is to give.
struct Capacity {
  std::vector<Card> cards;
  int most_tasks = kUnlimited;
  std::int64_t usual_memory_mib = 0;  ///< of one that states no size
};

/// When one may start before another that has waited longer. Under both rules it may if it keeps off the
/// other's cards, or if its time limit ends before the other could start, going by the holders' limits.
enum class Backfill {
  kWithoutDelay,  ///< only then
  /// Also if the first in line will fit beside all that have passed it. That fills every gap, and nobody
  /// waits for ever.
  kWithoutStarvation,
};

/// How a demand stands. Each card that would do for it is in one of the lists.
struct Verdict {
  Ints full;
  Ints promised;  ///< to those ahead
  Ints open;
  /// If enough are open: those with the fewest holders. A caller that knows better may take other open cards.
  std::optional<Grant> grant;
};

using Grants = std::vector<const Grant*>;

/// `ahead` are those that wait before it, in the order of service. `now` is on the clock of the grants' ends.
Verdict admit(const Demand& demand, std::span<const Demand> ahead, const Grants& held,
              const Capacity& capacity, Backfill backfill, double now);

/// Its fraction of one card, and its memory there.
struct Part {
  double fraction = 0;
  std::int64_t memory_mib = 0;
  bool operator==(const Part&) const = default;
};
Part part_of(const Demand& demand, const Card& card, const Capacity& capacity);

}  // namespace gpuseat::admit
