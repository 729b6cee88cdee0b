#pragma once

#include "topology/node.h"

/// Made-up nodes, as values.
namespace gpuseat::test {

struct Shape {
  int sockets = 2;
  int numa_per_socket = 1;
  int cores_per_numa = 4;
  int threads = 1;
  Ints gpu_homes = {0, 0, 1, 1};  ///< each GPU's NUMA node, in PCI order; -1 is near every core
  Vendor vendor = Vendor::kNvidia;
  int cores_per_cache = 1024;
};

/// A core's threads are numbered as Linux numbers them on x86: c, c + cores, and so on. NVIDIA cards are
/// H100s.
Node make_node(const Shape& shape);
std::string gpu_uuid(int index);
IdSet cpus(std::string_view list);

}  // namespace gpuseat::test
