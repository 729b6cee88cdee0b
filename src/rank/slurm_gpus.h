#pragma once

#include <optional>

#include "rank/gpu_mask.h"
#include "rank/identity.h"
#include "scheduler/slurm.h"

namespace gpuseat::rank {

/// What Slurm's variables say of the job's GPUs on this node.
class SlurmGpus {
 public:
  /// `cards` are all of the vendor's GPUs, numbered as on the host.
  SlurmGpus(const Environment& env, const Identity& who, OwnedGpus cards);

  [[nodiscard]] const scheduler::SlurmGpuVariables& said() const { return said_; }

  /// All that this step has here, where Slurm lists them all.
  [[nodiscard]] const std::optional<OwnedGpus>& granted() const { return granted_; }
  /// On a node whose mask was copied, the few that Slurm does list.
  [[nodiscard]] const std::optional<OwnedGpus>& partly_listed() const { return partly_listed_; }
  /// Whether the mask is the batch script's, brought here by the launcher.
  [[nodiscard]] bool is_copy(const MaskReading& mask, bool fenced) const;
  /// How many GPUs the job has here, if Slurm handed `own` of them to this task alone.
  [[nodiscard]] std::optional<int> handed_of(int own) const;
  /// Whether no two tasks were handed the same GPU, given that there are as many as tasks.
  [[nodiscard]] bool hands_apart() const;

 private:
  [[nodiscard]] std::optional<OwnedGpus> listed(std::string_view numbers) const;

  scheduler::SlurmGpuVariables said_;
  const Identity& who_;
  OwnedGpus cards_;
  std::optional<OwnedGpus> granted_;
  std::optional<OwnedGpus> partly_listed_;
};

}  // namespace gpuseat::rank
