#pragma once

#include <optional>
#include <string>

#include "rank/allocation.h"
#include "rank/identity.h"
#include "topology/node.h"

namespace gpuseat::rank {

/// Who asks, and from where.
struct Caller {
  const Surroundings& around;
  const Job& job;
  const Identity& who;
  const Options& options;
};

struct GpuFault {
  enum Kind { kBadMask, kAmbiguousOrder, kFenced };

  Kind kind = kBadMask;
  std::string cause;
  std::string remedy;
};

struct JobGpus {
  GpuAllocation allocation;
  std::vector<GpuFault> faults;
  /// The GPUs of the MPS daemon whose mask was given, in the order in which its clients count them.
  std::optional<Ints> daemon_gpus;
};

/// The GPUs that the job owns on this node, before the user's options narrow them.
/// `daemon_mask` is the mask of a running MPS daemon that the program would attach to, which renumbers GPUs.
JobGpus find_job_gpus(Node& node, const Caller& caller, const std::optional<std::string>& daemon_mask,
                      Remarks& remarks);

/// The same, but its faults are only listed, where find_job_gpus() warns of them or throws.
JobGpus examine_job_gpus(Node& node, const Caller& caller, const std::optional<std::string>& daemon_mask,
                         Remarks& remarks);

}  // namespace gpuseat::rank
