#include "placement/gpu_selection.h"

#include "base/error.h"
#include "rank/gpu_mask.h"

namespace gpuseat::placement {
namespace {

/// The GPUs that an entry names: one, or the parts of one card.
Ints named_gpus(const Node& node, std::string_view option, const std::string& entry) {
  const auto index = to_int(entry);
  Ints named = filtered(first_numbers(length(node.gpus)), [&](int at) {
    if (contains(entry, ".")) return node.gpus[at].label() == replaced(entry, ".", ":");
    return index ? node.gpus[at].index == index : rank::uuid_names(entry, node.gpus[at]);
  });
  if (named.empty()) {
    IdSet indices;
    for (const Gpu& gpu : node.gpus) indices.add(std::max(gpu.index, 0));
    throw Error(sformat("{} names GPU {}, which does not exist on this node", option, quoted(entry)),
                sformat("choose from {}, or from the UUIDs in `gpuseat plan --json`", indices.list()));
  }
  if (node.gpus[named.front()].index != node.gpus[named.back()].index) {
    throw Error(sformat("{}: {} fits several GPUs", option, quoted(entry)), "give more of the UUID");
  }
  return named;
}

Ints all_named(const Node& node, std::string_view option, const Strings& entries) {
  Ints all;
  for (const std::string& entry : entries) append(all, named_gpus(node, option, entry));
  return all;
}

Error not_the_jobs(const Node& node, std::string_view option, const Ints& named, const Ints& owned) {
  return {sformat("{} names GPU {}, which is not among this launch's", option, node.gpu_labels(named)),
          "choose from " + node.gpu_labels(owned)};
}

void report_absence(const GpuOptions& options, const GpuAllocation& gpus, Remarks& remarks) {
  if (!options.gpus_asked_by.empty()) {
    throw Error(sformat("{} asks for GPUs, but {}", options.gpus_asked_by, gpus.absence),
                "run where there are GPUs, or bind cores only with --gpus-per-rank 0");
  }
  if (!gpus.promised_by.empty()) {
    throw Error(sformat("the scheduler granted GPUs ({}), but {}", gpus.promised_by, gpus.absence),
                "check the node with `nvidia-smi`, or bind cores only with --gpus-per-rank 0");
  }
  remarks.warnings.push_back(
      {"no-gpu", gpus.absence + ", so ranks get cores only", "--gpus-per-rank 0 says that you mean it"});
}

}  // namespace

void select_gpus(const Node& node, const GpuOptions& options, GpuAllocation& gpus, Remarks& remarks) {
  const auto none = [](const std::string& entry) { return entry == kNoGpu; };
  if (options.gpus_per_rank == 0 ||
      (!options.map_gpu.empty() && std::ranges::all_of(options.map_gpu, none))) {
    gpus = {};
    return;
  }
  if (gpus.gpus.empty()) return report_absence(options, gpus, remarks);

  const Ints owned = gpus.positions();
  const Ints wanted = options.gpus.empty() ? owned : all_named(node, "--gpus", options.gpus);
  const Ints excluded = all_named(node, "--exclude-gpus", options.exclude_gpus);
  // A card whose tiles are the job's is not foreign.
  const Ints foreign = filtered(wanted, [&](int at) {
    const auto tile_of_it = [&](int own) {
      return node.gpus[at].vendor == Vendor::kIntel && node.gpus[own].index == node.gpus[at].index;
    };
    return !holds(owned, at) && std::ranges::none_of(owned, tile_of_it);
  });
  if (foreign.size() == wanted.size()) throw not_the_jobs(node, "--gpus", foreign, owned);
  if (!foreign.empty() && !gpus.handed_of) {
    remarks.warnings.push_back(
        {"gpus-outside-job",
         sformat("--gpus names GPU {}, which is not the job's and is left out", node.gpu_labels(foreign)),
         "choose from " + node.gpu_labels(owned)});
  }
  std::erase_if(gpus.gpus,
                [&](const OwnedGpu& gpu) { return !holds(wanted, gpu.at) || holds(excluded, gpu.at); });
  if (gpus.gpus.empty()) {
    throw Error("--exclude-gpus leaves no GPU", "exclude fewer, or bind cores only with --gpus-per-rank 0");
  }
  if (gpus.gpus.size() < owned.size()) {
    gpus.as_inherited = false;
    remarks.reasons.push_back("the options narrow that to GPU " + node.gpu_labels(gpus.positions()));
  }
}

std::vector<std::optional<Ints>> mapped_gpus(const Node& node, const GpuOptions& options,
                                             const GpuAllocation& gpus) {
  const Ints owned = gpus.positions();
  std::vector<std::optional<Ints>> mapped;
  for (const std::string& entry : options.map_gpu) {
    if (entry == kNoGpu || entry == kAnyGpu) {
      mapped.push_back(entry == kNoGpu ? std::optional(Ints()) : std::nullopt);
      continue;
    }
    const Ints named = named_gpus(node, "--map-gpu", entry);
    const Ints usable = filtered(named, [&](int at) { return holds(owned, at); });
    if (usable.empty()) throw not_the_jobs(node, "--map-gpu", named, owned);
    if (usable.size() > 1 && node.gpus[usable.front()].vendor != Vendor::kIntel)
      throw Error(sformat("--map-gpu: GPU {} has several parts", quoted(entry)), "name one by its UUID");
    mapped.emplace_back(usable);
  }
  return mapped;
}

}  // namespace gpuseat::placement
