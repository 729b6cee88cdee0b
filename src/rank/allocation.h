#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/id_set.h"
#include "base/lists.h"
#include "base/text.h"
#include "base/warning.h"
#include "programs/programs.h"

namespace gpuseat {

/// What a decision has to tell the user.
struct Remarks {
  Warnings warnings;      ///< the same for every rank of the node
  Warnings own_warnings;  ///< seen by this rank, and perhaps by no other
  Strings reasons;

  [[nodiscard]] Warnings all_warnings() const {
    Warnings all = warnings;
    append(all, own_warnings);
    return all;
  }
};

struct OwnedGpu {
  int at = 0;          ///< its position in Node::gpus
  std::string number;  ///< how a numeric mask names it in this process
  std::string name;    ///< how the inherited mask named it, unless by number
};

struct GpuAllocation {
  std::vector<OwnedGpu> gpus;  ///< one vendor's, in the order of the mask
  /// Whether the mask that came in, or the lack of one, shows exactly these GPUs.
  bool as_inherited = true;
  /// How many this process can open, the job's or not.
  int openable = 0;
  /// How many the scheduler granted, when it does not say which of `gpus` they are.
  std::optional<int> granted_count;
  std::string_view whole_nodes;  ///< the remedy for that
  bool is_uncounted = false;     ///< the scheduler was asked how many are the job's, and gave no answer
  /// Set when the scheduler handed `gpus` to this rank alone: how many the job has on the node.
  std::optional<int> handed_of;
  /// Whether the handed GPUs are known to differ from rank to rank.
  bool handed_apart = false;
  std::string_view unhand_flags;  ///< the scheduler's, if it has any that turn the handing off
  /// The scheduler's variable that says that the job has GPUs, if any.
  std::string promised_by;
  /// Why there is none, if so.
  std::string absence;

  [[nodiscard]] Ints positions() const {
    Ints all;
    for (const OwnedGpu& gpu : gpus) all.push_back(gpu.at);
    return all;
  }
};

struct CoreAllocation {
  IdSet pool;    ///< what the ranks divide; with `keep`, what this rank has
  IdSet common;  ///< cores that every rank sees alike; the choice of GPUs rests on these
  IdSet widest;  ///< all that is known or allowed to be the job's
  bool keep = false;
  std::vector<IdSet> kept;  ///< with `keep`, each rank's cores, where they can be worked out
  /// The CPUs that the scheduler granted, when it does not say which of the pool they are.
  std::optional<int> granted_count;
  std::string unbind_flag;
};

/// What one launch has to seat on this node.
struct Allocation {
  int ranks = 1;
  std::optional<int> own_rank;  ///< absent when this process plans for all ranks
  bool ranks_pick_gpu = false;
  bool has_all_ranks = false;  ///< the launch is known to have none on another node
  programs::Requirements program;
  GpuAllocation gpus;
  CoreAllocation cores;
  Remarks remarks;
};

}  // namespace gpuseat
