#include "topology/drivers.h"

#include <map>

#include "topology/pci_ids.h"

namespace gpuseat::topology {
namespace {

using gpu::NvidiaCard;

const NvidiaCard* card_of(const std::vector<NvidiaCard>& cards, const Gpu& gpu) {
  const auto found = std::find_if(cards.begin(), cards.end(), [&](const NvidiaCard& card) {
    return card.pci.empty() ? card.uuid == gpu.uuid : card.pci == gpu.at.pci;
  });
  return gpu.vendor != Vendor::kNvidia || found == cards.end() ? nullptr : &*found;
}

/// The driver's word wins: a file that a site shares between nodes holds another node's UUIDs.
void learn(Gpu& gpu, const NvidiaCard& card) {
  if (!card.uuid.empty()) gpu.uuid = card.uuid;
  if (!card.model.empty()) gpu.model = card.model;
  if (card.device_id != 0) gpu.device_id = card.device_id;
  if (card.minor_number >= 0) gpu.device_file = sformat("/dev/nvidia{}", card.minor_number);
  if (card.capability_major != 0) gpu.capability_major = card.capability_major;
  if (card.multiprocessors != 0) gpu.multiprocessors = card.multiprocessors;
  gpu.mode = card.mode;
}

/// WSL 2 and sandboxed containers hide PCI; such a card counts as near every core.
void add_hidden_cards(Node& node, const std::vector<NvidiaCard>& cards) {
  for (const NvidiaCard& card : cards) {
    const auto same = [&](const Gpu& gpu) { return card_of(cards, gpu) == &card; };
    if (std::any_of(node.gpus.begin(), node.gpus.end(), same)) continue;
    Gpu gpu;
    gpu.at = {card.pci, node.cpus(), {}};
    gpu.uuid = card.uuid;
    const auto later = [&](const Gpu& other) { return other.at.pci > card.pci && !card.pci.empty(); };
    node.gpus.insert(std::find_if(node.gpus.begin(), node.gpus.end(), later), gpu);
  }
}

std::vector<Gpu> with_amd_partitions(const std::vector<Gpu>& gpus,
                                     const std::vector<gpu::AmdDevice>& devices) {
  std::vector<Gpu> result;
  for (const Gpu& card : gpus) {
    // A file may list each of a card's partitions.
    if (card.vendor == Vendor::kAmd && !result.empty() && result.back().at.pci == card.at.pci) continue;
    const std::size_t before = result.size();
    for (int order = 0; order < length(devices) && card.vendor == Vendor::kAmd; ++order) {
      if (devices[order].pci != card.at.pci) continue;
      Gpu& partition = result.emplace_back(card);
      partition.uuid = devices[order].uuid;
      partition.device_file = devices[order].device_file;
      partition.runtime_order = order;
    }
    if (result.size() > before) continue;
    result.push_back(card);
    if (card.vendor == Vendor::kAmd) result.back().usable = false;
  }
  return result;
}

std::vector<Gpu> with_mig_instances(const std::vector<Gpu>& gpus, const std::vector<NvidiaCard>& cards) {
  std::vector<Gpu> result;
  for (const Gpu& gpu : gpus) {
    const NvidiaCard* card = card_of(cards, gpu);
    if (card == nullptr || card->instances.empty()) {
      result.push_back(gpu);
      if (card != nullptr && card->mig_enabled) result.back().usable = false;
      continue;
    }
    // NVML does not count the cores of a card under MIG. It has at least those of its instances.
    int in_instances = 0;
    for (const gpu::MigInstance& instance : card->instances) in_instances += instance.multiprocessors;
    for (const gpu::MigInstance& instance : card->instances) {
      Gpu& part = result.emplace_back(gpu);
      part.card_uuid = std::exchange(part.uuid, instance.uuid);
      part.card_multiprocessors =
          std::max(std::exchange(part.multiprocessors, instance.multiprocessors), in_instances);
      part.part = instance.ids;
    }
  }
  return result;
}

/// Partitions of one AMD card can share a serial number, which then names none of them.
void forget_repeated_uuids(std::vector<Gpu>& gpus) {
  std::map<std::string, int> uses;
  for (const Gpu& gpu : gpus) ++uses[gpu.uuid];
  for (Gpu& gpu : gpus) {
    if (uses[gpu.uuid] > 1) gpu.uuid.clear();
  }
}

}  // namespace

DriverReports ask_drivers() { return {gpu::query_nvml(), gpu::read_kernel_cards(), gpu::read_amd_devices()}; }

void complete_gpus(Node& node, const DriverReports& reports, Origin origin) {
  const bool live = origin == Origin::kThisMachine;
  const std::vector<NvidiaCard> offered = reports.nvml ? reports.nvml->cards : std::vector<NvidiaCard>();
  if (live) add_hidden_cards(node, offered);
  // The kernel's order counts under a file too, if it drives all of the file's cards.
  const auto is_driven = [&](const Gpu& card) {
    return card.vendor != Vendor::kAmd ||
           std::ranges::any_of(reports.amd_devices,
                               [&](const gpu::AmdDevice& device) { return device.pci == card.at.pci; });
  };
  if (!reports.amd_devices.empty() && (live || std::ranges::all_of(node.gpus, is_driven)))
    node.gpus = with_amd_partitions(node.gpus, reports.amd_devices);

  int index = 0;
  int nvidia_cards = 0;
  for (Gpu& gpu : node.gpus) {
    gpu.index = index++;
    if (gpu.vendor != Vendor::kNvidia) continue;
    gpu.device_file = sformat("/dev/nvidia{}", nvidia_cards++);
    const NvidiaCard* driven = card_of(reports.kernel_cards, gpu);
    const NvidiaCard* listed = card_of(offered, gpu);
    if (driven != nullptr) learn(gpu, *driven);
    if (listed != nullptr) learn(gpu, *listed);
    if (listed != nullptr) node.nvml_answered = true;
    identify_by_device_id(gpu);
    if (live)
      gpu.usable = reports.nvml ? listed != nullptr : reports.kernel_cards.empty() || driven != nullptr;
  }
  if (node.nvml_answered && reports.nvml) {
    node.cuda_version = reports.nvml->cuda_version;
    node.driver_version = reports.nvml->driver_version;
  }
  if (live && nvidia_cards > 0 && !reports.nvml && reports.kernel_cards.empty()) {
    node.warnings.push_back({"driver-silent", "this node has an NVIDIA card, but its driver does not answer",
                             "see `nvidia-smi`"});
  }
  node.gpus = with_mig_instances(node.gpus, offered);
  forget_repeated_uuids(node.gpus);
}

}  // namespace gpuseat::topology
