#pragma once

#include <string>

#include "os/descriptor.h"

namespace gpuseat::batch {

/// A file on this node that takes the locks of a journal whose file system has none. A link in the journal
/// leads to it, and on any other node to nothing, which keeps other nodes out. The last user removes both.
class NodeLocks {
 public:
  /// Throws if they are another node's.
  explicit NodeLocks(const std::string& directory);
  NodeLocks(const NodeLocks&) = delete;
  NodeLocks& operator=(const NodeLocks&) = delete;
  ~NodeLocks();

  static std::string link_in(const std::string& directory) { return directory + "/locks-on-node"; }

 private:
  void make(const std::string& directory) const;

  std::string link_;
  os::Descriptor file_;
};

}  // namespace gpuseat::batch
