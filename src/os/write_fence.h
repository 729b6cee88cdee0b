#pragma once

#include <functional>

#include "base/text.h"
#include "os/descriptor.h"

namespace gpuseat::os {

/// A Landlock ruleset that lets processes read as before, but write, make and remove files only in some
/// places.
class WriteFence {
 public:
  /// Files, and directories with all below them. One that does not exist is left out.
  explicit WriteFence(const Strings& writable);

  /// False before Linux 6.2, and where Landlock is turned off.
  [[nodiscard]] bool works() const { return static_cast<bool>(ruleset_); }
  /// Every process that `body` forks stays behind the fence for good. The caller does not.
  void behind(const std::function<void()>& body) const;

 private:
  Descriptor ruleset_;
};

}  // namespace gpuseat::os
