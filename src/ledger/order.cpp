#include "ledger/order.h"

#include <cmath>
#include <numbers>

namespace gpuseat::ledger {

RecentUse RecentUse::of(double fraction, double seconds, double end) {
  return {fraction * kHalfLifeSeconds / std::numbers::ln2 * (1 - std::exp2(-seconds / kHalfLifeSeconds)),
          end};
}

RecentUse& RecentUse::operator+=(const RecentUse& other) {
  const double later = std::max(at, other.at);
  const auto faded = [&](const RecentUse& use) {
    return use.gpu_seconds * std::exp2((use.at - later) / kHalfLifeSeconds);
  };
  return *this = {faded(*this) + faded(other), later};
}

Holdings holdings_of(uid_t user, const Entries& all, bool background) {
  Holdings held;
  for (const Entry& request : all) {
    if (request.user != user || request.kind != Kind::kReservation || request.taken.empty() ||
        !request.within.empty() || request.background != background)
      continue;
    held = {held.gpus + request.gpus(), held.requests + 1,
            std::max(held.latest_start, static_cast<double>(request.since))};
  }
  // So that three thirds are one, in whatever order they were added.
  held.gpus = std::round(held.gpus * 1e4) / 1e4;
  return held;
}

Order::Order(const Entries& requests, const std::map<uid_t, RecentUse>& recent, double now, double boot)
    : now_(now), boot_(boot) {
  for (const Entry& request : requests) {
    if (request.taken.empty() || users_.contains(request.user)) continue;
    const Holdings held = holdings_of(request.user, requests);
    users_[request.user] = {.held = held.gpus,
                            .held_in_background = holdings_of(request.user, requests, true).gpus,
                            .last_turn = held.latest_start};
  }
  for (const auto& [id, use] : recent) {
    User& user = users_[id];
    // All use fades alike, so this compares the same at any time.
    user.had = std::log2(use.gpu_seconds) + use.at / kHalfLifeSeconds;
    user.last_turn = std::max(user.last_turn, use.at);
  }
}

Order::Key Order::key(const Turn& turn) const {
  const auto found = users_.find(turn.user);
  const User user = found == users_.end() ? User() : found->second;
  if (turn.precedence < -kMostPriority)
    return {-turn.precedence, user.held_in_background, user.had, turn.arrival, turn.id};
  const double arrived = boot_ + static_cast<double>(turn.arrival) / 1e9;
  const bool is_overdue = now_ - std::max(arrived, user.last_turn) > kOverdueSeconds;
  return {-turn.precedence, is_overdue ? -1 : user.held, is_overdue ? 0 : user.had, turn.arrival, turn.id};
}

void Order::sort(Entries& requests) const {
  std::ranges::sort(requests, {}, [&](const Entry& request) { return key(Turn::of(request)); });
}

}  // namespace gpuseat::ledger
