#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "os/descriptor.h"

namespace gpuseat::os {

/// Shows other processes that this one is there, in a way that no cleaner of files can undo and that ends
/// with the process: as read locks on bytes of /proc. Where the kernel has no such locks, nothing is shown or
/// seen.
class Presence {
 public:
  Presence();
  /// Goes on with what another object showed before an exec.
  explicit Presence(Descriptor inherited) : proc_(std::move(inherited)) {}

  [[nodiscard]] int descriptor() const { return proc_.get(); }
  /// Until hide(), or this object's end.
  void show(const std::string& name, std::uint32_t id) const;
  void hide() const;
  /// What other objects show under this name.
  [[nodiscard]] std::vector<std::uint32_t> ids(const std::string& name) const;

 private:
  Descriptor proc_;
};

}  // namespace gpuseat::os
