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
};

class Cancelled : public Error {
 public:
  explicit Cancelled(const std::string& id)
      : Error(sformat("request {} was cancelled", id), "run the command again to queue anew"), id_(id) {}

  [[nodiscard]] const std::string& id() const { return id_; }

 private:
  std::string id_;
};

/// Returns once the request holds its cards. Throws if the patience runs out, the request is cancelled, or
/// its process ends. `on_wait` is called once, with the reason, unless the wait is very short.
void wait_for_turn(const Queueing& queueing, const WaitRules& rules,
                   const std::function<void(const std::string& why)>& on_wait);

}  // namespace gpuseat::reserve
