#include "rank/gpu_mask.h"

#include "config/options.h"
#include "topology/pci_ids.h"

namespace gpuseat::rank {
namespace {

/// 10000 is HTCondor's way.
bool means_none(const std::string& entry) {
  return entry.empty() || to_int(entry).value_or(0) < 0 ||
         holds<std::string>({"nodevfiles", "none", "void", "10000"}, lower(entry));
}

bool is_uuid(const std::string& entry) {
  return entry.size() > 4 && (upper(entry).starts_with("GPU-") || upper(entry).starts_with("MIG-"));
}

OwnedGpu add_gpu(Node& node, const Gpu& gpu, const std::string& number, const std::string& name) {
  const auto same = [&](const Gpu& other) {
    return other.index == gpu.index && other.part == gpu.part && other.uuid == gpu.uuid;
  };
  const auto at =
      static_cast<int>(std::find_if(node.gpus.begin(), node.gpus.end(), same) - node.gpus.begin());
  if (at == length(node.gpus)) node.gpus.push_back(gpu);
  return {at, number, name};
}

OwnedGpu add_tile(Node& node, const OwnedGpu& card, int tile, const std::string& number) {
  Gpu gpu = node.gpus[card.at];
  gpu.part = std::to_string(tile);
  return add_gpu(node, gpu, number, "");
}

OwnedGpus with_number(const OwnedGpus& offered, std::optional<int> number) {
  return filtered(offered, [&](const OwnedGpu& gpu) { return number && to_int(gpu.number) == number; });
}

OwnedGpus named_tile(Node& node, const OwnedGpus& offered, const std::string& entry) {
  const Strings levels = split(entry, '.');
  const OwnedGpus cards = with_number(offered, to_int(levels.front()));
  const int tile = to_int(levels.back()).value_or(-1);
  if (levels.size() != 2 || cards.size() != 1 || tile < 0 || node.gpus[cards[0].at].vendor != Vendor::kIntel)
    return {};
  return {add_tile(node, cards[0], tile, entry)};
}

OwnedGpus named_by_uuid(Node& node, const OwnedGpus& offered, const std::string& entry) {
  OwnedGpus named =
      filtered(offered, [&](const OwnedGpu& gpu) { return uuid_names(entry, node.gpus[gpu.at]); });
  if (named.size() == 1) {
    if (!node.gpus[named[0].at].is_mig() || upper(entry).starts_with("MIG-")) named[0].name = entry;
    return named;
  }
  if (!named.empty()) {
    const auto on_first_card = [&](const OwnedGpu& gpu) { return gpu.number == named[0].number; };
    const bool one_card =
        upper(entry).starts_with("GPU-") && std::all_of(named.begin(), named.end(), on_first_card);
    return one_card ? named : OwnedGpus();
  }
  // A file may lack UUIDs, and never has MIG instances. The GPU is then real, but cannot be placed.
  const bool is_mig = upper(entry).starts_with("MIG-");
  const auto unnamed = [&](const OwnedGpu& gpu) { return is_mig || node.gpus[gpu.at].uuid.empty(); };
  if (node.nvml_answered || offered.empty() || !std::all_of(offered.begin(), offered.end(), unnamed))
    return {};
  Gpu gpu = node.gpus[offered[0].at];
  gpu.index = -1;
  gpu.at = {"", node.cpus(), {}};
  gpu.uuid = upper(entry.substr(0, 4)) + entry.substr(4);
  return {add_gpu(node, gpu, "", entry)};
}

OwnedGpus named_by(Node& node, const OwnedGpus& offered, const std::string& entry) {
  if (is_uuid(entry)) return named_by_uuid(node, offered, entry);
  if (contains(entry, ".")) return named_tile(node, offered, entry);
  return with_number(offered, to_int(entry));
}

/// In Level Zero's flat hierarchies, numbers count tiles.
OwnedGpus as_tiles(Node& node, const OwnedGpus& cards) {
  OwnedGpus tiles = tiles_of(node, cards);
  for (int i = 0; i < length(tiles); ++i) tiles[i].number = std::to_string(i);
  return tiles;
}

/// HIP's numbers count what ROCr left, but the GPUs keep the numbers that ROCr has for them.
MaskReading stacked_on(Node& node, const OwnedGpus& left, const std::string& variable,
                       const std::string& text) {
  OwnedGpus renumbered = left;
  for (int i = 0; i < length(left); ++i) renumbered[i].number = std::to_string(i);
  MaskReading reading = read_mask(node, renumbered, variable, text);
  for (OwnedGpu& gpu : reading.gpus) {
    if (const auto place = to_int(gpu.number)) gpu = left[*place];
  }
  return reading;
}

}  // namespace

const char* mask_variable(Vendor vendor) {
  if (vendor == Vendor::kNvidia) return "CUDA_VISIBLE_DEVICES";
  return vendor == Vendor::kAmd ? "ROCR_VISIBLE_DEVICES" : "ZE_AFFINITY_MASK";
}

Strings stacked_amd_variables() {
  return {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
}

OwnedGpus numbered(const Node& node, Ints positions) {
  std::stable_sort(positions.begin(), positions.end(), [&](int one, int other) {
    return node.gpus[one].runtime_order < node.gpus[other].runtime_order;
  });
  OwnedGpus gpus;
  Ints cards;
  for (const int at : positions) gpus.push_back({at, std::to_string(intern(cards, node.gpus[at].index)), ""});
  return gpus;
}

OwnedGpus tiles_of(Node& node, const OwnedGpus& cards) {
  OwnedGpus tiles;
  for (const OwnedGpu& card : cards) {
    const int count = node.gpus[card.at].part.empty() ? topology::intel_tiles(node.gpus[card.at]) : 1;
    for (int tile = 0; tile < count; ++tile)
      tiles.push_back(count == 1 ? card : add_tile(node, card, tile, sformat("{}.{}", card.number, tile)));
  }
  return tiles;
}

bool counts_tiles(const Environment& env) {
  const auto hierarchy = env.find("ZE_FLAT_DEVICE_HIERARCHY");
  return hierarchy ? *hierarchy != "COMPOSITE" : !contains(env.get("ZE_AFFINITY_MASK"), ".");
}

bool uuid_names(const std::string& uuid, const Gpu& gpu) {
  const std::string wanted = lower(uuid);
  const auto begins = [](const std::string& whole, std::string_view start) {
    return lower(whole).starts_with(start);
  };
  if (!wanted.starts_with("mig-gpu-")) return begins(gpu.uuid, wanted) || begins(gpu.card_uuid, wanted);
  const auto slash = wanted.find('/');
  return gpu.is_mig() && slash != std::string::npos && wanted.substr(slash + 1) == gpu.part &&
         begins(gpu.card_uuid, wanted.substr(4, slash - 4));
}

MaskReading read_mask(Node& node, const OwnedGpus& offered, const std::string& variable,
                      const std::string& text) {
  MaskReading reading{{}, variable, text, ""};
  for (const std::string& entry : split(text, ',')) {
    const OwnedGpus named = means_none(entry) ? OwnedGpus() : named_by(node, offered, entry);
    if (named.empty() || length(reading.gpus) >= kMostGpus) {
      if (!means_none(entry)) reading.bad_entry = entry;
      break;
    }
    reading.numeric = reading.numeric || !is_uuid(entry);
    for (const OwnedGpu& gpu : named) {
      const auto same = [&](const OwnedGpu& earlier) { return earlier.at == gpu.at; };
      if (std::none_of(reading.gpus.begin(), reading.gpus.end(), same)) reading.gpus.push_back(gpu);
    }
  }
  return reading;
}

std::optional<MaskReading> read_masks(Node& node, const OwnedGpus& offered, Vendor vendor,
                                      const Environment& env, bool mirrored) {
  const std::string variable = mask_variable(vendor);
  const bool flat = vendor == Vendor::kIntel && counts_tiles(env);
  const OwnedGpus devices = flat ? as_tiles(node, offered) : offered;
  std::optional<MaskReading> reading;
  if (const auto text = env.find(variable)) reading = read_mask(node, devices, variable, *text);
  if (flat && !reading && devices.size() > offered.size()) reading = MaskReading{devices, variable, "", ""};
  if (vendor != Vendor::kAmd) return reading;
  for (const std::string& upper_variable : stacked_amd_variables()) {
    const auto text = env.find(upper_variable);
    if (!text || (mirrored && reading && *text == reading->text)) continue;
    return stacked_on(node, reading ? reading->gpus : devices, upper_variable, *text);
  }
  return reading;
}

}  // namespace gpuseat::rank
