#pragma once

#include <functional>

#include "ledger/own_request.h"
#include "ledger/watch.h"
#include "reserve/card_meters.h"

namespace gpuseat::reserve {

/// What a guard has of the queue.
struct Queueing {
  const ledger::Ledger& ledger;
  ledger::OwnRequest& request;
  ledger::Watch& watch;
  const ledger::Offer& offer;
  CardMeters& meters;
};

struct WaitRules {
  std::optional<double> patience_seconds;
  Strings ignored_programs;
  /// Why the request cannot use any card just now, or empty text. It then keeps its place and lets others
  /// pass.
  std::function<std::string()> held_back;
  /// Likewise for one card that it could otherwise take.
  std::function<std::string(const std::string& card, const gpu::Reading&)> unfit = {};
  /// Its program is on the cards already, so they are of no use to those who wait.
  bool is_claim = false;
};

class Cancelled : public Error {
 public:
  Cancelled(const std::string& id, std::optional<uid_t> administrator)
      : Error(sformat("request {} was cancelled{}", id,
                      administrator ? " by " + os::user_name(*administrator) : ""),
              "run the command again to queue anew"),
        id_(id),
        administrator_(administrator) {}

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] std::optional<uid_t> administrator() const { return administrator_; }

 private:
  std::string id_;
  std::optional<uid_t> administrator_;
};

/// Returns once the request holds its cards. Throws if the patience runs out, the request is cancelled, or
/// its process ends. `on_wait` is called once, with the reason, unless the wait is very short.
void wait_for_turn(const Queueing& queueing, const WaitRules& rules,
                   const std::function<void(const std::string& why)>& on_wait);

/// Has an elastic request that holds cards take more, of those that nobody uses or waits for.
void take_more(const Queueing& queueing, const Strings& ignored_programs);

}  // namespace gpuseat::reserve
