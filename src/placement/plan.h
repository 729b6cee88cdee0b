#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/options.h"
#include "rank/allocation.h"
#include "topology/node.h"

namespace gpuseat {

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

/// An MPS daemon that some seats attach to.
struct Daemon {
  Ints gpus;    ///< in the order in which its clients count them
  Ints serves;  ///< the same, unless GPUs have no UUIDs and it must count them all to serve some
  std::string directory;
  bool running = false;   ///< it was there before this launch
  bool foreign = false;   ///< the site or the user started it, not gpuseat
  bool required = false;  ///< time-slicing is no substitute
};

/// A live daemon that the program would attach to without gpuseat.
struct ForeignDaemon {
  std::string directory;
  std::optional<std::string> mask;  ///< its CUDA_VISIBLE_DEVICES, where that can be read
  std::optional<Ints> gpus;         ///< what that mask names
  std::optional<double> default_share;
};

struct MpsFacts {
  std::optional<std::string> control_program;
  std::optional<ForeignDaemon> foreign;
  Strings held;  ///< the keys of the daemons that `gpuseat mps start` keeps for this job
  /// Whether a daemon that must not be used may be listening where CUDA looks by default.
  bool default_directory_taken = false;
};

/// The decision for one launch on one node. Dry runs show it and real runs carry it out.
struct Plan {
  Node node;
  Options options;
  Allocation allocation;           ///< with the GPUs narrowed by the options
  std::vector<OwnedGpu> job_gpus;  ///< before that
  MpsFacts mps;
  Visibility visible = Visibility::kOwn;
  std::vector<Seat> seats;
  std::vector<Daemon> daemons;
  Remarks remarks;

  /// The ranks whose seats this process knows. A rank that was handed GPUs or keeps its cores may know only
  /// its own.
  [[nodiscard]] Ints known_ranks() const;
  [[nodiscard]] const OwnedGpu& owned(int gpu) const;
  /// Text that names a daemon's GPUs and no others, in any cgroup.
  [[nodiscard]] std::string key(const Daemon& daemon) const;
};

}  // namespace gpuseat
