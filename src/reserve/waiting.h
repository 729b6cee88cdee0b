#pragma once

#include <functional>

#include "ledger/own_request.h"
#include "ledger/turns.h"
#include "ledger/watch.h"
#include "reserve/terms.h"

namespace gpuseat::reserve {

/// Returns once the request holds its cards. Throws if the patience runs out, the request is cancelled, or
/// its process ends. `on_wait` is called once, with the reason, unless the wait is very short.
void wait_for_turn(const ledger::Ledger& ledger, ledger::OwnRequest& request, ledger::Watch& watch,
                   const ledger::Offer& offer, const Terms& terms,
                   const std::function<void(const std::string& why)>& on_wait);

}  // namespace gpuseat::reserve
