#pragma once

#include "ledger/request.h"
#include "topology/node.h"

/// Whose turn it is, with no I/O.
namespace gpuseat::reserve {

/// How a waiting request stands. Each of its cards is in one of the first three lists.
struct Standing {
  Strings held;
  Strings promised;  ///< to those ahead of it
  Strings open;      ///< free, unless an outsider uses them
  /// The requests that must change before it can go on.
  std::vector<const Request*> blockers;
  /// Whether it would have to wait even if every holder left.
  bool behind_others = false;
};

/// A waiter keeps all cards that would do for it from those behind it, so that a request for many is not
/// starved. The exception is one that outsiders leave too few for, which nobody's waiting would help. `all`
/// is in the order of service.
Standing standing_of(const Request& own, const std::vector<Request>& all);

/// Whether another request has announced one of the cards that this one is taking.
bool is_contested(const Request& own, const std::vector<Request>& all);
/// Whether some request is about to take cards, so that what is free is not yet clear.
bool is_unsettled(const Request& own, const std::vector<Request>& all);

/// "GPU 0,1 is held by request 1a2b3c4d".
std::string why_waiting(const Request& own, const std::vector<Request>& all);

/// Those of `free` that are closest together, and of those the ones that break up the rest least.
Ints close_together(const Node& node, const Ints& free, int count);

}  // namespace gpuseat::reserve
