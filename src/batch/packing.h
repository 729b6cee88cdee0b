#pragma once

#include <cmath>

#include "base/id_set.h"
#include "base/lists.h"
#include "sources/needs.h"

/// Where a task fits among those that run, with no I/O and no clock.
///
/// A node is divided into seats, each with a card and some cores. A usual task takes one. A larger one takes
/// as many as give it its ranks, its cores and its part of the card.
namespace gpuseat::batch {

using sources::Needs;

struct Room {
  struct Card {
    int id = 0;
    Ints seats = {};
    std::optional<std::int64_t> mib = {};  ///< for all its tasks, if known
    int most_tasks = 1 << 20;
    int usual_seats = 1;      ///< for a task that does not say
    std::string daemon = {};  ///< its directory; empty without MPS
  };

  std::vector<Card> cards;
  std::vector<IdSet> seat_cores = {};
  int cores = 1;
  bool has_gpus = true;  ///< if not, its one card stands for the node
  int most_tasks = 1 << 20;
  std::int64_t usual_mib = 0;
  bool core_for_each_rank = false;
  int arrangement = 0;   ///< changes with the seats
  bool spreads = false;  ///< tasks, whose seats may overlap, over the cores that are least used
};

/// What a task has while it runs.
struct Holding {
  Ints cards = {};  ///< whose GPUs it uses
  Ints seats = {};
  Ints seat_cards = {};  ///< of the same seats. After a new arrangement only these still count.
  int arrangement = 0;
  IdSet cores = {};                 ///< if the room spreads tasks
  std::optional<double> part = {};  ///< of each card, if it said
  std::int64_t mib = 0;
  std::optional<int> most_beside = {};
  std::optional<double> ends = {};  ///< at the latest
  int overtook = -1;                ///< the task that waited while this one started
};

using Holdings = std::vector<const Holding*>;

/// On the cards with the fewest tasks, of those that are not `closed`. Nothing if it does not fit now.
std::optional<Holding> place(const Room& room, const Holdings& held, const Needs& needs,
                             const Ints& closed = {});

/// The same for a task that would start before `first`, which has waited longer and does not fit. It may if
/// `first` will still fit once the tasks that were there before it have ended, or if it ends before `first`
/// could start anyway. So small tasks fill gaps, and a large one never waits for a later one for ever.
std::optional<Holding> place_ahead(const Room& room, const Holdings& held, const Needs& needs, Ints closed,
                                   int first, const Needs& first_needs, double now);

/// Why it would not fit even alone; empty if it would.
std::string why_it_never_fits(const Room& room, const Needs& needs);

}  // namespace gpuseat::batch
