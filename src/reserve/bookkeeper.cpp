#include "reserve/bookkeeper.h"

namespace gpuseat::reserve {
namespace {

constexpr double kLongestBetweenEntries = 30;
/// Of the time so far: the most that a crash loses.
constexpr double kPartBetweenEntries = 0.005;

}  // namespace

Bookkeeper::~Bookkeeper() {
  for (auto& [name, card] : cards_) history_.add_ended(up_to_now(card, std::nullopt));
}

const ledger::Tenure& Bookkeeper::up_to_now(Card& card, std::optional<double> busy) {
  ledger::Tenure& tenure = card.tenure;
  // The wall clock may have been set meanwhile, so it only says when the time ended.
  const double held = card.held.seconds();
  const double seconds = std::max(held - (tenure.end - tenure.start), 1e-6);
  tenure.end = os::wall_time();
  tenure.start = tenure.end - held;
  if (busy) {
    card.measured_seconds += seconds;
    tenure.busy = std::lerp(tenure.busy.value_or(0), *busy, seconds / card.measured_seconds);
  }
  return tenure;
}

void Bookkeeper::follow(const ledger::Entry& request) {
  // Inside another reservation, the hours are that one's.
  const Strings held = request.within.empty() ? request.taken : Strings();
  const bool is_due = due_.passed();
  for (auto card = cards_.begin(); card != cards_.end();) {
    const bool stays = holds(held, card->first);
    if (!stays) history_.add_ended(up_to_now(card->second, std::nullopt));
    if (stays && is_due)
      history_.add_running(up_to_now(card->second, meters_.read(card->first).values[gpu::kUtilisation]));
    card = stays ? std::next(card) : cards_.erase(card);
  }
  for (const std::string& name : held) {
    if (cards_.contains(name)) continue;
    cards_[name].tenure = {.fraction = request.demand_on(name).fraction,
                           .gpu = request.labels_of({name}),
                           .job = job_,
                           .id = ledger::random_id()};
  }
  if (is_due)
    due_ = os::Deadline::after(
        std::clamp(clock_.seconds() * kPartBetweenEntries, kShortestSeconds, kLongestBetweenEntries));
}

}  // namespace gpuseat::reserve
