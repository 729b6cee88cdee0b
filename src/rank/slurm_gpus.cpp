#include "rank/slurm_gpus.h"

#include <set>

namespace gpuseat::rank {

SlurmGpus::SlurmGpus(const Environment& env, const Identity& who, OwnedGpus cards)
    : env_(env), who_(who), cards_(std::move(cards)) {
  // SLURM_JOB_GPUS describes the first node, wherever it is read.
  const bool in_step = !find_job(env).step.empty();
  const auto list = listed(in_step ? "SLURM_STEP_GPUS" : "SLURM_JOB_GPUS");
  if (!list || (!in_step && who.has(Launcher::kCopiesEnvironment) && env.number("SLURM_JOB_NUM_NODES") > 1))
    return;
  // The count is copied from the first node as well, so it cannot vouch for the list on an uneven allocation.
  const bool copied = who.has(Launcher::kCopiesEnvironment);
  if (env.number("SLURM_GPUS_ON_NODE") == length(*list) || (copied && binding().empty())) {
    granted_ = list;
  } else if (copied && env.number("SLURM_NODEID") > 0) {
    partly_listed_ = list;
  }
}

std::optional<OwnedGpus> SlurmGpus::listed(std::string_view variable) const {
  OwnedGpus gpus;
  for (const std::string& entry : split(env_.get(variable), ',')) {
    const OwnedGpus named = filtered(cards_, [&](const OwnedGpu& card) { return card.number == entry; });
    if (named.size() != 1) return std::nullopt;  // MIG, or a container that shows only some cards
    gpus.push_back(named.front());
  }
  if (gpus.empty()) return std::nullopt;
  return gpus;
}

std::string SlurmGpus::binding() const {
  std::string flags = env_.get("SLURMD_TRES_BIND") + env_.get("SLURM_GPU_BIND");
  if (contains(flags, "none")) return "";
  if (env_.has("SLURM_GPUS_PER_TASK") || contains(env_.get("SLURM_TRES_PER_TASK"), "gpu"))
    flags += " per_task";
  return flags;
}

bool SlurmGpus::is_copy(const MaskReading& mask, bool fenced) const {
  const std::string job_gpus = env_.get("SLURM_JOB_GPUS");
  if (!who_.has(Launcher::kCopiesEnvironment) || job_gpus.empty()) return false;
  return mask.text == job_gpus ||
         (fenced && mask.text == join(first_numbers(length(split(job_gpus, ','))), ","));
}

std::optional<int> SlurmGpus::handed_of(int own) const {
  if (!who_.has(Launcher::kSlurmTasks) || who_.size == 1) return std::nullopt;
  const int on_node = std::clamp(env_.number("SLURM_GPUS_ON_NODE").value_or(0), 0, kMostGpus);
  // Slurm's own list tells its binding from a narrower mask that the user gave to all tasks.
  const int given = env_.has("SLURM_STEP_GPUS") ? length(split(env_.get("SLURM_STEP_GPUS"), ',')) : own;
  if (given < on_node) return on_node;
  const bool counts_one_task = !binding().empty() && env_.number("SLURM_GPUS_PER_TASK") == given;
  return counts_one_task ? std::optional(given * who_.size) : std::nullopt;
}

bool SlurmGpus::hands_apart() const {
  const std::string flags = binding();
  const auto map = flags.find("map_gpu:");
  if (map == std::string::npos) return !contains(flags, "mask_gpu") && !contains(flags, "closest");
  std::set<std::optional<int>> distinct;
  const Strings entries = split(words(flags.substr(map + 8) + " -").front(), ',');
  for (int task = 0; task < std::min(who_.size, length(entries)); ++task)
    distinct.insert(to_int(entries[task]));
  return length(distinct) == who_.size && !distinct.contains(std::nullopt);
}

}  // namespace gpuseat::rank
