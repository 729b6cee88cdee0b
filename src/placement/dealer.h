#pragma once

#include <climits>
#include <functional>
#include <vector>

#include "placement/near_flow.h"

namespace gpuseat::placement {

struct CoreClaim {
  int group = 0;
  int need = 1;
};

/// Items to deal: cores to ranks, or GPUs to ranks that keep their cores.
struct Pool {
  Distances distances;
  Supply supply;
  /// The cost of one claimant holding two items that follow each other, such as across a socket.
  std::function<int(int item, int next)> gap;
  int reach = INT_MAX;  ///< nothing farther is dealt
};

/// Each claim's items, nearest first. As many claims as possible get a near item; then as many near items as
/// possible are dealt, evenly; then the next nearest. Claims that follow each other get items that do.
std::vector<Ints> deal(const std::vector<CoreClaim>& claims, const Pool& pool);

}  // namespace gpuseat::placement
