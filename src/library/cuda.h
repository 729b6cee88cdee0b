#pragma once

#include <optional>
#include <string>

/// The little of CUDA's driver API that the library needs, loaded at run time.
namespace gpuseat::library::cuda {

struct DeviceInfo {
  int number = 0;
  std::string uuid;
  std::string pci;

  /// By UUID where one is given, since the parts of a card share its address.
  [[nodiscard]] bool is(const std::string& wanted_uuid, const std::string& wanted_pci) const;
};

/// These two load and start nothing.
bool has_started();
std::optional<DeviceInfo> current_device();

/// For the calling thread. The runtime API goes by the driver's current context.
void make_current(const std::string& uuid, const std::string& pci);

}  // namespace gpuseat::library::cuda
