#include "gpu/amd.h"

#include <map>

#include "base/text.h"
#include "os/files.h"

namespace gpuseat::gpu {

std::vector<AmdDevice> read_amd_devices(const std::string& directory) {
  std::vector<AmdDevice> devices;
  const std::size_t nodes = os::list_directory(directory).size();
  for (std::size_t node = 0; node < nodes; ++node) {
    // The kernel refuses this read for a GPU that a device cgroup hides.
    const Strings fields = words(os::read_file(sformat("{}/{}/properties", directory, node)).value_or(""));
    std::map<std::string, std::uint64_t> property;
    for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
      property[fields[i]] = to_uint64(fields[i + 1]).value_or(0);
    }
    if (property["simd_count"] == 0) continue;
    // The low three bits, a PCI function elsewhere, number a card's partitions.
    const std::uint64_t location = property["location_id"];
    const std::uint64_t unique_id = property["unique_id"];
    devices.push_back(
        {sformat("{:04x}:{:02x}:{:02x}.0", property["domain"], location >> 8U, (location >> 3U) & 0x1fU),
         unique_id == 0 ? "" : sformat("GPU-{:016x}", unique_id),
         sformat("/dev/dri/renderD{}", property["drm_render_minor"])});
  }
  return devices;
}

}  // namespace gpuseat::gpu
