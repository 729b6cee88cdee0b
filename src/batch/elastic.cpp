#include "batch/elastic.h"

namespace gpuseat::batch {

void Elastic::follow(bool tasks_wait) {
  const ledger::Recall recall = reserved_.recall();
  const auto would_do = [&](int card) {
    return !common(without(pool_.names_of(card), reserved_.kept), recall.among).empty();
  };
  // The one who waited may have gone, or have found another card.
  for (; length(recalled_) > recall.count || !std::ranges::all_of(recalled_, would_do); recalled_.pop_back())
    pool_.take_back(recalled_.back());
  Ints choice = filtered(pool_.cards_not_dropped(), would_do);
  std::stable_sort(choice.begin(), choice.end(),
                   [&](int one, int other) { return pool_.tasks_on(one) > pool_.tasks_on(other); });
  for (; length(recalled_) < recall.count && !choice.empty() && pool_.drop(choice.back()); choice.pop_back())
    recalled_.push_back(choice.back());
  const Strings held = tasks_wait && recall.count == 0 ? reserved_.take_more() : Strings();
  const Ints gained = filtered(away_, [&](int card) { return without(pool_.names_of(card), held).empty(); });
  away_ = without(away_, gained);
  for (const int card : gained) {
    if (!pool_.is_lost(card)) pool_.take_back(card);
  }
}

Strings Elastic::take_idle(bool all) {
  const auto is_idle = [&](int card) { return pool_.tasks_on(card) == 0; };
  Ints idle = filtered(recalled_, is_idle);
  recalled_ = without(recalled_, idle);
  for (const int card : all ? pool_.cards_not_dropped() : Ints()) {
    if (is_idle(card) && pool_.drop(card)) idle.push_back(card);
  }
  append(away_, idle);
  Strings names;
  for (const int card : idle) append(names, pool_.names_of(card));
  return names;
}

}  // namespace gpuseat::batch
