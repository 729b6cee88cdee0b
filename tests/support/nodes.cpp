#include "support/nodes.h"

namespace gpuseat::test {

Node make_node(const Shape& shape) {
  Node node;
  const int domains = shape.sockets * shape.numa_per_socket;
  const int cores = domains * shape.cores_per_numa;
  std::vector<IdSet> domain_cpus(domains);
  for (int number = 0; number < cores; ++number) {
    const int numa = number / shape.cores_per_numa;
    Core core{{}, numa / shape.numa_per_socket, numa, number / shape.cores_per_cache};
    for (int thread = 0; thread < shape.threads; ++thread) core.cpus.add(number + thread * cores);
    domain_cpus[numa] |= core.cpus;
    node.cores.push_back(core);
  }
  for (const int home : shape.gpu_homes) {
    Gpu gpu;
    gpu.index = length(node.gpus);
    gpu.vendor = shape.vendor;
    gpu.at = {
        sformat("0000:{:02x}:00.0", gpu.index + 1), home < 0 ? node.cpus() : domain_cpus[home], {gpu.index}};
    if (shape.vendor == Vendor::kNvidia) {
      gpu.uuid = gpu_uuid(gpu.index);
      gpu.device_file = sformat("/dev/nvidia{}", gpu.index);
      gpu.device_id = 0x2330;
      gpu.capability_major = 9;
      gpu.multiprocessors = 132;
    }
    node.gpus.push_back(gpu);
  }
  return node;
}

std::string gpu_uuid(int index) { return sformat("GPU-{:08x}-aaaa-bbbb-cccc-000000000000", index); }

IdSet cpus(std::string_view list) { return IdSet::from_list(list).value(); }

}  // namespace gpuseat::test
