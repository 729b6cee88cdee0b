#include "topology/hwloc_reader.h"

#include <hwloc.h>

#include <memory>

#include "base/error.h"
#include "os/files.h"
#include "topology/hwloc_devices.h"
#include "topology/hwloc_format.h"

namespace gpuseat::topology {
namespace {

constexpr std::size_t kLargestFile = 64 * os::kMebibyte;

#if HWLOC_API_VERSION >= 0x30000
constexpr auto kLatency = HWLOC_DISTANCES_KIND_VALUE_LATENCY;
#else
constexpr auto kLatency = HWLOC_DISTANCES_KIND_MEANS_LATENCY;
#endif

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology new_topology() {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) throw Error("hwloc cannot start", "check that memory is free");
  Topology topology(raw, hwloc_topology_destroy);
  hwloc_topology_set_io_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_ALL);
  // Indices must not depend on the cpuset of whichever rank looks first.
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  return topology;
}

/// hwloc gives GPU memory, MCDRAM and CXL the cpuset of the cores beside them. The kernel numbers nodes with
/// CPUs first, so a core's own memory is the closest node that has no such subtype and the lowest number.
int numa_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus) {
  std::vector<Ints> candidates;
  for (hwloc_obj_t numa = nullptr;
       (numa = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, numa)) != nullptr;) {
    const bool special = numa->subtype != nullptr && std::string_view(numa->subtype) != "DRAM";
    const bool elsewhere = hwloc_bitmap_intersects(numa->cpuset, cpus) == 0;
    candidates.push_back({static_cast<int>(elsewhere), static_cast<int>(special),
                          hwloc_bitmap_weight(numa->cpuset), static_cast<int>(numa->os_index)});
  }
  if (candidates.empty()) return 0;
  const Ints& best = *std::min_element(candidates.begin(), candidates.end());
  return best.front() == 0 && best.back() < IdSet::kLimit ? best.back() : -1;
}

int ancestor_index(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t object) {
  const hwloc_obj* ancestor = hwloc_get_ancestor_obj_by_type(topology, type, object);
  return ancestor == nullptr ? 0 : static_cast<int>(ancestor->logical_index);
}

void read_cores(hwloc_topology_t topology, Node& node) {
  hwloc_obj_t previous = nullptr;
  for (hwloc_obj_t thread = nullptr;
       (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread)) != nullptr;) {
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    if (core == nullptr) core = thread;
    if (core == std::exchange(previous, core)) continue;
    node.cores.push_back({to_set(core->cpuset), ancestor_index(topology, HWLOC_OBJ_PACKAGE, core),
                          numa_of(topology, core->cpuset),
                          ancestor_index(topology, HWLOC_OBJ_L3CACHE, core)});
  }
}

void read_distances(hwloc_topology_t topology, Node& node) {
  unsigned wanted = 1;
  hwloc_distances_s* matrix = nullptr;
  if (hwloc_distances_get_by_type(topology, HWLOC_OBJ_NUMANODE, &wanted, &matrix, kLatency, 0) != 0 ||
      wanted == 0) {
    return;
  }
  for (unsigned i = 0; i < matrix->nbobjs; ++i)
    node.numa_ids.push_back(static_cast<int>(matrix->objs[i]->os_index));
  for (unsigned i = 0; i < matrix->nbobjs * matrix->nbobjs; ++i) {
    node.numa_distances.push_back(static_cast<int>(std::min<hwloc_uint64_t>(matrix->values[i], 100000)));
  }
  hwloc_distances_release(topology, matrix);
}

Node to_node(hwloc_topology_t topology) {
  Node node;
  read_cores(topology, node);
  read_distances(topology, node);
  read_devices(topology, node);
  return node;
}

/// hwloc's own parser, which needs no plugin, reads only what hwloc writes: no comments, and a line to a tag.
std::string in_hwloc_layout(std::string_view xml) {
  std::string plain;
  for (std::size_t open = 0; (open = xml.find("<!--")) != std::string_view::npos;) {
    plain += xml.substr(0, open);
    const auto close = xml.find("-->", open);
    xml = close == std::string_view::npos ? "" : xml.substr(close + 3);
  }
  plain += xml;
  return plain.substr(std::min(plain.find("<topology"), plain.size()));
}

Topology load_this_machine() {
  Topology topology = new_topology();
  if (hwloc_topology_load(topology.get()) != 0) {
    throw Error("hwloc cannot read this machine: " + errno_text(errno), "describe it with --topology FILE");
  }
  return topology;
}

Topology load_xml_file(const std::string& path) {
  std::string xml = in_hwloc_layout(os::read_user_file(path, "topology file", kLargestFile, kTopologyRemedy));
  const auto refuse = [&](std::string_view why, const std::string& remedy = kTopologyRemedy) {
    return Error(sformat("the topology file {} {}", quoted(path), why), remedy);
  };
  if (xml.empty()) throw refuse("is not hwloc XML");
  if (!contains(xml, "</topology>")) throw refuse("is cut short");
  if (HWLOC_API_VERSION < 0x30000) xml = in_format_2(xml);
  Topology topology = new_topology();
  if (hwloc_topology_set_xmlbuffer(topology.get(), xml.c_str(), static_cast<int>(xml.size() + 1)) != 0 ||
      hwloc_topology_load(topology.get()) != 0) {
    if (to_int(xml.substr(xml.find('"') + 1, 1)) > 3) {
      throw refuse("is in a newer format than this hwloc reads",
                   "write it with `lstopo --of xml --export-xml-flags v2 node.xml`");
    }
    if (HWLOC_API_VERSION >= 0x30000 && xml.starts_with("<topology>")) {
      throw refuse("is in hwloc's format 1, which hwloc 3 no longer reads",
                   "convert it with the lstopo of hwloc 2: `lstopo -i old.xml --of xml node.xml`");
    }
    throw refuse("is damaged: hwloc cannot load it");
  }
  return topology;
}

/// Whether a line of hwloc's XML is free of what tells one machine or user from another.
bool is_anonymous(std::string_view line) {
  constexpr std::string_view kInfo = "<info name=\"";
  constexpr std::string_view kKept =
      "PCIVendor PCIDevice CPUVendor CPUModel GPUVendor GPUModel NVIDIAUUID AMDUUID CUDAMultiProcessors "
      "Backend "
      "OSRelease Architecture hwlocVersion";
  line = trim(line);
  if (!line.starts_with(kInfo)) return !line.starts_with("<userdata");
  const std::string name(line.substr(kInfo.size(), line.find('"', kInfo.size()) - kInfo.size()));
  return holds(words(kKept), name) || name.starts_with("gpuseat") ||
         (name.starts_with("Port") && (name.ends_with("State") || name.ends_with("LID")));
}

}  // namespace

std::string export_xml(const std::string& path, const Notes& notes) {
  const Topology topology = path.empty() ? load_this_machine() : load_xml_file(path);
  for (const auto& [name, value] : notes)
    hwloc_obj_add_info(hwloc_get_root_obj(topology.get()), name.c_str(), value.c_str());
  char* buffer = nullptr;
  int size = 0;
  if (hwloc_topology_export_xmlbuffer(topology.get(), &buffer, &size, 0) != 0)
    throw Error("hwloc cannot write the topology", kTopologyRemedy);
  const Strings lines = split(buffer, '\n');
  hwloc_free_xmlbuffer(topology.get(), buffer);
  return join(filtered(lines, is_anonymous), "\n");
}

Node read_this_machine() { return to_node(load_this_machine().get()); }

Node read_xml_file(const std::string& path) {
  Node node = to_node(load_xml_file(path).get());
  if (node.cores.empty()) {
    node.warnings.push_back(
        {"no-cores", sformat("the topology file {} lists no cores, so ranks get GPUs only", quoted(path)),
         kTopologyRemedy});
  }
  return node;
}

}  // namespace gpuseat::topology
