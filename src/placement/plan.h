#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/options.h"
#include "placement/daemon.h"
#include "placement/seat.h"
#include "rank/allocation.h"
#include "topology/node.h"

namespace gpuseat {

/// What a plan is made from. Only those who plan again, or explain a plan, need to read it.
struct PlanInputs {
  Node node;
  Options options;
  Allocation allocation;           ///< with the GPUs narrowed by the options
  std::vector<OwnedGpu> job_gpus;  ///< before that
  MpsFacts mps;
};

/// What was decided, for those who carry it out.
struct Seating {
  Visibility visible = Visibility::kOwn;
  std::vector<Seat> seats;
  std::vector<Daemon> daemons;
};

/// The decision for one launch on one node. Dry runs show it and real runs carry it out.
struct Plan : PlanInputs, Seating {
  Remarks remarks;

  /// The ranks whose seats this process knows. A rank that was handed GPUs or keeps its cores may know only
  /// its own.
  [[nodiscard]] Ints known_ranks() const;
  [[nodiscard]] const OwnedGpu& owned(int gpu) const;
  /// Text that names a daemon's GPUs and no others, in any cgroup.
  [[nodiscard]] std::string key(const Daemon& daemon) const;
};

}  // namespace gpuseat
