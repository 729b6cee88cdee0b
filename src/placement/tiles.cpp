#include "placement/tiles.h"

#include "rank/gpu_mask.h"

namespace gpuseat::placement {

void split_into_tiles(Node& node, const GpuOptions& options, Allocation& allocation, Remarks& remarks) {
  GpuAllocation& owned = allocation.gpus;
  if (owned.gpus.empty() || node.gpus[owned.gpus.front().at].vendor != Vendor::kIntel) return;
  if (owned.handed_of || allocation.ranks_pick_gpu || options.visible == Visibility::kKeep) return;
  const auto names_tile = [](const std::string& entry) { return contains(entry, "."); };
  const bool wanted = options.map_gpu.empty()
                          ? allocation.ranks * options.gpus_per_rank.value_or(1) > length(owned.gpus)
                          : std::ranges::any_of(options.map_gpu, names_tile);
  if (!wanted) return;
  const rank::OwnedGpus tiles = rank::tiles_of(node, owned.gpus);
  if (tiles.size() == owned.gpus.size()) return;
  remarks.reasons.push_back(
      sformat("the {} are dealt as {}", counted(owned.gpus.size(), "card"), counted(tiles.size(), "tile")));
  owned.openable = owned.openable * length(tiles) / length(owned.gpus);
  owned.gpus = tiles;
  owned.as_inherited = false;
}

}  // namespace gpuseat::placement
