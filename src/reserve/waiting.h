#pragma once

#include <functional>

#include "ledger/watch.h"
#include "topology/node.h"

namespace gpuseat::reserve {

struct Wish {
  Node node;
  Ints gpus;  ///< those that Request::cards names, in the same order
  std::optional<double> patience_seconds;
  std::function<void(const std::string& why)> on_first_wait;
};

/// Returns, with the GPUs, once the entry holds them. Throws if the patience runs out, the request is
/// cancelled, or its process ends.
Ints wait_for_turn(const Ledger& ledger, Entry& entry, Watch& watch, const Wish& wish);

}  // namespace gpuseat::reserve
