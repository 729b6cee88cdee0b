#pragma once

#include <functional>
#include <string>

#include "base/text.h"
#include "os/descriptor.h"

namespace gpuseat::os {

/// This user's private directory on this node, for the topology cache and MPS's sockets.
class RuntimeDirectory {
 public:
  /// `parent`/gpuseat-UID. Nothing is made before open().
  explicit RuntimeDirectory(const std::string& parent);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string file(std::string_view name) const { return sformat("{}/{}", path_, name); }

  /// Makes the directory if need be. Throws unless it is a real directory of this user that only they can
  /// write.
  Descriptor open() const;  // NOLINT(modernize-use-nodiscard): also called for the check alone
  [[nodiscard]] bool is_trusted() const;
  /// open() with the directory locked, for steps of a few system calls.
  [[nodiscard]] Descriptor lock(Sharing sharing = Sharing::kAlone) const;

  /// Lets `change` edit the lines of a small file that this user's processes share, one process at a time.
  void update_lines(std::string_view name, const std::function<void(Strings&)>& change) const;

 private:
  std::string path_;
};

}  // namespace gpuseat::os
