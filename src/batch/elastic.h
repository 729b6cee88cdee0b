#pragma once

#include "engine/seat_pool.h"
#include "ledger/turns.h"

namespace gpuseat::batch {

/// What a reservation around the batch adds. Cards go by their names in the ledger.
struct Reserved {
  std::optional<std::int64_t> memory_mib;  ///< of a part of a card
  std::function<void(const std::string& card)> give_back = [](const std::string&) {};
  /// These two are for a range of cards. See reserve::Reservation.
  std::function<Strings()> take_more = [] { return Strings(); };
  std::function<ledger::Recall()> recall = [] { return ledger::Recall(); };
  Strings kept = {};  ///< cards that are not recalled, since the batch's script sees them
};

/// Has a pool take the cards that come free, and leave those that another is waiting for.
class Elastic {
 public:
  Elastic(engine::SeatPool& pool, const Reserved& reserved) : pool_(pool), reserved_(reserved) {}

  /// A card that is recalled gets no more tasks, and those that are on it may finish.
  void follow(bool tasks_wait);
  /// The cards to give back now: those that were recalled and have no task left, or with `all` any idle one.
  Strings take_idle(bool all);

 private:
  engine::SeatPool& pool_;
  const Reserved& reserved_;
  Ints recalled_;
  Ints away_ = without(pool_.all_cards(), pool_.cards_not_dropped());
};

}  // namespace gpuseat::batch
