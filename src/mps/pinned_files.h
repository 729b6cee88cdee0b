#pragma once

#include <map>
#include <string>

#include "os/descriptor.h"

namespace gpuseat::mps {

/// Keeps a daemon's sockets and logs open, so that they can be put back after a cleaner has removed them. A
/// socket cannot be linked again, but a symbolic link to this process's descriptor still reaches it.
class PinnedFiles {
 public:
  /// Adds what is in the directory now.
  void pin(const std::string& directory);
  [[nodiscard]] bool are_missing() const;
  void restore() const;

 private:
  std::map<std::string, os::Descriptor> files_;
  os::Descriptor directory_;
};

}  // namespace gpuseat::mps
