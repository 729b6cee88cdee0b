#include "reserve/bookkeeper.h"

namespace gpuseat::reserve {
namespace {

constexpr double kLongestBetweenEntries = 30;
/// Of the time so far: the most that a crash loses.
constexpr double kPartBetweenEntries = 0.005;

}  // namespace

Bookkeeper::~Bookkeeper() {
  for (auto& [name, card] : cards_) bring_up_to_now(card, std::nullopt);
}

void Bookkeeper::bring_up_to_now(Card& card, std::optional<double> busy) const {
  ledger::Tenure& tenure = card.tenure;
  const double seconds = std::max(os::wall_time() - tenure.end, 1e-6);
  tenure.end += seconds;
  if (busy) {
    card.measured_seconds += seconds;
    tenure.busy = std::lerp(tenure.busy.value_or(0), *busy, seconds / card.measured_seconds);
  }
  if (card.place) history_.update(*card.place, tenure);
}

void Bookkeeper::follow(const ledger::Entry& request) {
  // Inside another reservation, the hours are that one's.
  const Strings held = request.within.empty() ? request.taken : Strings();
  const bool is_due = due_.passed();
  for (auto card = cards_.begin(); card != cards_.end();) {
    const bool stays = holds(held, card->first);
    if (!stays || is_due)
      bring_up_to_now(card->second,
                      stays ? meters_.read(card->first).values[gpu::kUtilisation] : std::nullopt);
    card = stays ? std::next(card) : cards_.erase(card);
  }
  for (const std::string& name : held) {
    if (cards_.contains(name)) continue;
    const double now = os::wall_time();
    const ledger::Tenure tenure{now, now, {}, request.demand_on(name).fraction, request.labels_of({name}),
                                job_};
    cards_.emplace(name, Card{tenure, history_.add(tenure)});
  }
  if (is_due)
    due_ = os::Deadline::after(
        std::clamp(clock_.seconds() * kPartBetweenEntries, kShortestSeconds, kLongestBetweenEntries));
}

}  // namespace gpuseat::reserve
