#pragma once

#include <optional>
#include <string>

#include "base/id_set.h"
#include "base/lists.h"

namespace gpuseat {

/// What one process is given.
struct Seat {
  Ints gpus;  ///< positions in Node::gpus
  IdSet cpus;
  IdSet near_cpus;  ///< those of `cpus` that are local to a GPU of the seat
  int cores = 0;
  int near_cores = 0;
  IdSet numa;
  int nic = -1;     ///< a position in Node::nics
  int daemon = -1;  ///< a position in Plan::daemons
  std::optional<int> share;

  /// The CPUs with the near ones first, as in "24-31,16-23".
  [[nodiscard]] std::string cpu_list() const;
};

struct RankedSeat {
  int rank = 0;
  Seat seat;
};

}  // namespace gpuseat
