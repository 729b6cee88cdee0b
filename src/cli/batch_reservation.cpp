#include "cli/batch_reservation.h"

namespace gpuseat::cli {

Strings least_cards(const reserve::Reservation& reservation, const reserve::Terms& terms) {
  return {reservation.cards().begin(), reservation.cards().begin() + terms.count.value_or(1)};
}

batch::Reserved reserved_by(reserve::Reservation& reservation, const reserve::Terms& terms, bool has_script) {
  batch::Reserved reserved{reservation.memory_mib(),
                           [&](const std::string& card) { reservation.give_back(card); }};
  if (terms.most == 0) return reserved;
  reserved.take_more = [&] { return reservation.take_more(); };
  reserved.recall = [&] { return reservation.cards_wanted_back(); };
  if (has_script) reserved.kept = least_cards(reservation, terms);
  return reserved;
}

void fit_range(reserve::Terms& terms, const sources::TaskList& tasks, const Options& seating) {
  if (terms.most == 0) return;
  if (const int each = seating.gpus_per_rank.value_or(1); each > 1) {
    if (!terms.is_default)
      throw Error("a range of GPUs cannot be dealt out in sets",
                  "reserve a fixed number, or use --task-gpus in place of --gpus-per-rank");
    std::tie(terms.count, terms.most) = std::pair(each, 0);
    return;
  }
  for (int task = 0; tasks.has_needs() && task < tasks.size(); ++task)
    terms.count =
        std::clamp(static_cast<int>(tasks.needs(task).gpus.value_or(0)), terms.count.value_or(1), terms.most);
}

}  // namespace gpuseat::cli
