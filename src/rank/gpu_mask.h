#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "rank/allocation.h"
#include "topology/node.h"

namespace gpuseat::rank {

using OwnedGpus = std::vector<OwnedGpu>;

/// The variable through which gpuseat shows a rank its GPUs.
const char* mask_variable(Vendor vendor);
/// Variables that AMD's runtimes apply on top of ROCR_VISIBLE_DEVICES.
Strings stacked_amd_variables();

/// Gives these GPUs the numbers that a mask has for them when no others can be opened.
OwnedGpus numbered(const Node& node, Ints positions);

/// Intel cards as their tiles, under the names of the composite hierarchy, such as "1.0".
OwnedGpus tiles_of(Node& node, const OwnedGpus& cards);
/// Whether Level Zero's numbers count tiles, as they do unless it is told otherwise. A mask with a tile's
/// composite name in it says otherwise too.
bool counts_tiles(const Environment& env);

/// Whether a UUID, whole or shortened, in any of NVIDIA's or AMD's spellings, names this GPU.
bool uuid_names(const std::string& uuid, const Gpu& gpu);

struct MaskReading {
  OwnedGpus gpus;
  std::string variable;  ///< the one that was applied last
  std::string text;
  std::string bad_entry;  ///< the entry that ended the list, unless it is a usual way to say "none"
  bool numeric = false;
};

/// What a mask leaves of `offered`, by the runtime's rules: the first entry that names no GPU ends the list.
/// The node gains a GPU for an Intel tile, and for a UUID when it does not know its cards' own.
MaskReading read_mask(Node& node, const OwnedGpus& offered, const std::string& variable,
                      const std::string& text);

/// read_mask() for each of the vendor's variables that is set, or nothing if none is.
/// Schedulers write the same list into several variables, which `mirrored` applies only once.
std::optional<MaskReading> read_masks(Node& node, const OwnedGpus& offered, Vendor vendor,
                                      const Environment& env, bool mirrored);

}  // namespace gpuseat::rank
