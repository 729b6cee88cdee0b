#include "rank/slurm_gpus.h"

#include <set>

namespace gpuseat::rank {

SlurmGpus::SlurmGpus(const Environment& env, const Identity& who, OwnedGpus cards)
    : said_(scheduler::slurm_gpu_variables(env)), who_(who), cards_(std::move(cards)) {
  const bool in_step = !find_job(env).step.empty();
  const auto list = listed(in_step ? said_.of_step.value_or("") : said_.of_job);
  if (!list || (!in_step && who.has(Launcher::kCopiesEnvironment) && said_.several_nodes)) return;
  // The count is copied from the first node as well, so it cannot vouch for the list on an uneven allocation.
  const bool copied = who.has(Launcher::kCopiesEnvironment);
  if (said_.on_node == length(*list) || (copied && said_.binding.empty())) {
    granted_ = list;
  } else if (copied && said_.on_later_node) {
    partly_listed_ = list;
  }
}

std::optional<OwnedGpus> SlurmGpus::listed(std::string_view numbers) const {
  OwnedGpus gpus;
  for (const std::string& entry : split(numbers, ',')) {
    const OwnedGpus named = filtered(cards_, [&](const OwnedGpu& card) { return card.number == entry; });
    if (named.size() != 1) return std::nullopt;  // MIG, or a container that shows only some cards
    gpus.push_back(named.front());
  }
  if (gpus.empty()) return std::nullopt;
  return gpus;
}

bool SlurmGpus::is_copy(const MaskReading& mask, bool fenced) const {
  const std::string& job_gpus = said_.of_job;
  if (!who_.has(Launcher::kCopiesEnvironment) || job_gpus.empty()) return false;
  return mask.text == job_gpus ||
         (fenced && mask.text == join(first_numbers(length(split(job_gpus, ','))), ","));
}

std::optional<int> SlurmGpus::handed_of(int own) const {
  if (!who_.has(Launcher::kSlurmTasks) || who_.size == 1) return std::nullopt;
  const int on_node = std::clamp(said_.on_node.value_or(0), 0, kMostGpus);
  // Slurm's own list tells its binding from a narrower mask that the user gave to all tasks.
  const int given = said_.of_step ? length(split(*said_.of_step, ',')) : own;
  if (given < on_node) return on_node;
  const bool counts_one_task = !said_.binding.empty() && said_.per_task == given;
  return counts_one_task ? std::optional(given * who_.size) : std::nullopt;
}

bool SlurmGpus::hands_apart() const {
  const std::string& flags = said_.binding;
  const auto map = flags.find("map_gpu:");
  if (map == std::string::npos) return !contains(flags, "mask_gpu") && !contains(flags, "closest");
  std::set<std::optional<int>> distinct;
  const Strings entries = split(words(flags.substr(map + 8) + " -").front(), ',');
  for (int task = 0; task < std::min(who_.size, length(entries)); ++task)
    distinct.insert(to_int(entries[task]));
  return length(distinct) == who_.size && !distinct.contains(std::nullopt);
}

}  // namespace gpuseat::rank
