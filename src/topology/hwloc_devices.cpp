#include "topology/hwloc_devices.h"

#include "topology/pci_ids.h"

namespace gpuseat::topology {
namespace {

std::string info(hwloc_obj_t object, const std::string& name) {
  const char* value = hwloc_obj_get_info_by_name(object, name.c_str());
  return value == nullptr ? "" : value;
}

std::string name_of(hwloc_obj_t object) { return object->name == nullptr ? "" : object->name; }

bool is_open_fabrics(hwloc_obj_t device) {
#if HWLOC_API_VERSION >= 0x30000
  return (device->attr->osdev.types & HWLOC_OBJ_OSDEV_OPENFABRICS) != 0;
#else
  return device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
#endif
}

std::vector<hwloc_obj_t> os_devices(hwloc_obj_t device) {
  std::vector<hwloc_obj_t> found;
  for (hwloc_obj_t child = device->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->type == HWLOC_OBJ_OS_DEVICE) found.push_back(child);
  }
  return found;
}

Attachment attachment_of(hwloc_topology_t topology, hwloc_obj_t device) {
  const auto& pci = device->attr->pcidev;
  Attachment at;
  at.pci = sformat("{:04x}:{:02x}:{:02x}.{:x}", +pci.domain, +pci.bus, +pci.dev, +pci.func);
  at.near_cpus = to_set(hwloc_get_non_io_ancestor_obj(topology, device)->cpuset);
  for (hwloc_obj_t above = device->parent; above->type == HWLOC_OBJ_BRIDGE; above = above->parent) {
    at.bridges.insert(at.bridges.begin(), static_cast<int>(above->logical_index));
  }
  return at;
}

/// ROCm counts cards as the kernel found them, which is not always PCI order. So do OpenCL and the render
/// nodes; ROCm SMI's numbers, the last resort, are sorted by address in its newer versions.
std::optional<int> amd_order(const std::vector<hwloc_obj_t>& devices) {
  for (const std::string_view prefix : {"opencl", "renderD", "rsmi"}) {
    for (hwloc_obj_t device : devices) {
      const std::string name = name_of(device);
      if (name.starts_with(prefix)) return to_int(name.substr(name.find_last_not_of("0123456789") + 1));
    }
  }
  return std::nullopt;
}

/// The card, or one GPU for each compute partition that ROCm SMI reported on it.
std::vector<Gpu> gpus_of(hwloc_topology_t topology, hwloc_obj_t device, Vendor vendor) {
  Gpu card;
  card.vendor = vendor;
  card.at = attachment_of(topology, device);
  card.device_id = device->attr->pcidev.device_id;
  card.model = info(device, "PCIDevice");
  card.integrated = is_integrated(card);
  const std::vector<hwloc_obj_t> children = os_devices(device);
  for (hwloc_obj_t child : children) {
    if (const std::string model = info(child, "GPUModel"); !model.empty()) card.model = model;
    if (const std::string uuid = info(child, "NVIDIAUUID"); !uuid.empty()) card.uuid = uuid;
    card.multiprocessors = to_int(info(child, "CUDAMultiProcessors")).value_or(card.multiprocessors);
    if (vendor != Vendor::kNvidia && name_of(child).starts_with("renderD")) {
      card.device_file = "/dev/dri/" + name_of(child);
    }
  }
  if (vendor == Vendor::kAmd) card.runtime_order = amd_order(children).value_or(0);
  std::vector<Gpu> partitions;
  for (hwloc_obj_t child : children) {
    if (!name_of(child).starts_with("rsmi")) continue;
    Gpu& partition = partitions.emplace_back(card);

    const std::uint64_t unique_id = to_uint64(info(child, "AMDUUID"), 16).value_or(0);
    if (unique_id != 0) partition.uuid = sformat("GPU-{:016x}", unique_id);
  }
  return partitions.empty() ? std::vector{card} : partitions;
}

struct FoundNic {
  Nic nic;
  int preference = 0;
};

/// Nothing for plain Ethernet, and for a card whose ports are all down.
std::optional<FoundNic> nic_of(hwloc_topology_t topology, hwloc_obj_t device) {
  constexpr int kEthernet = 0;
  constexpr int kFabric = 1;
  constexpr std::string_view kActive = "4";
  std::optional<FoundNic> slingshot;
  for (hwloc_obj_t child : os_devices(device)) {
    Nic nic{name_of(child), attachment_of(topology, device)};
    if (!is_open_fabrics(child)) {
      const bool cassini = device->attr->pcidev.vendor_id == 0x17db || nic.name.starts_with("cxi");
      if (cassini && !slingshot) slingshot = {nic, kFabric};
      continue;
    }
    if (info(child, "Port1State").empty()) return FoundNic{nic, kFabric};
    for (nic.port = 1; !info(child, sformat("Port{}State", nic.port)).empty(); ++nic.port) {
      if (info(child, sformat("Port{}State", nic.port)) != kActive) continue;
      return FoundNic{nic, info(child, sformat("Port{}LID", nic.port)) == "0x0" ? kEthernet : kFabric};
    }
  }
  return slingshot;
}

}  // namespace

IdSet to_set(hwloc_const_bitmap_t bitmap) {
  IdSet set;
  for (int id = hwloc_bitmap_first(bitmap); id >= 0 && id < IdSet::kLimit;
       id = hwloc_bitmap_next(bitmap, id)) {
    set.add(id);
  }
  return set;
}

void read_devices(hwloc_topology_t topology, Node& node) {
  std::vector<FoundNic> nics;
  int best = 0;
  for (hwloc_obj_t device = nullptr; (device = hwloc_get_next_pcidev(topology, device)) != nullptr;) {
    const auto& pci = device->attr->pcidev;
    if (const auto vendor = gpu_vendor(pci.class_id, pci.vendor_id, pci.device_id)) {
      append(node.gpus, gpus_of(topology, device, *vendor));
    } else if (const auto found = nic_of(topology, device)) {
      nics.push_back(*found);
      best = std::max(best, found->preference);
    }
  }
  // Beside InfiniBand, an RDMA card in Ethernet mode leads to storage, not to the other ranks.
  for (const FoundNic& found : nics) {
    if (found.preference == best) node.nics.push_back(found.nic);
  }
  const auto by_address = [](const auto& one, const auto& other) { return one.at.pci < other.at.pci; };
  std::stable_sort(node.gpus.begin(), node.gpus.end(), by_address);
  std::stable_sort(node.nics.begin(), node.nics.end(), by_address);
}

}  // namespace gpuseat::topology
