#include "topology/node.h"

namespace gpuseat {

std::string_view vendor_name(Vendor vendor) {
  if (vendor == Vendor::kNvidia) return "NVIDIA";
  return vendor == Vendor::kAmd ? "AMD" : "Intel";
}

std::string Gpu::label() const {
  if (index < 0) return uuid.substr(0, std::string_view("GPU-12345678").size());
  return part.empty() ? std::to_string(index) : sformat("{}:{}", index, part);
}

IdSet Node::cpus() const {
  IdSet all;
  for (const Core& core : cores) all |= core.cpus;
  return all;
}

int Node::cores_touching(const IdSet& cpus) const {
  return static_cast<int>(std::count_if(cores.begin(), cores.end(),
                                        [&](const Core& core) { return core.cpus.intersects(cpus); }));
}

int Node::numa_distance(int from, int to) const {
  const int row = position(numa_ids, from);
  const int column = position(numa_ids, to);
  if (row < 0 || column < 0) return from == to ? 10 : 20;  // ACPI's values where firmware gives none
  return numa_distances[row * length(numa_ids) + column];
}

std::string Node::gpu_labels(const Ints& positions) const {
  Strings labels;
  for (const int gpu : positions) labels.push_back(gpus[gpu].label());
  return join(labels, ",");
}

int shared_bridges(const Attachment& one, const Attachment& other) {
  const auto ends =
      std::mismatch(one.bridges.begin(), one.bridges.end(), other.bridges.begin(), other.bridges.end());
  return static_cast<int>(ends.first - one.bridges.begin());
}

}  // namespace gpuseat
