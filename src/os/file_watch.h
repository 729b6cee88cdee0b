#pragma once

#include "os/descriptor.h"

namespace gpuseat::os {

/// Tells when a file may have been written to, closed by a writer, or removed.
class FileWatch {
 public:
  explicit FileWatch(const std::string& path);

  /// Readable after a change. Negative for a user who has used up the 128 inotify instances.
  [[nodiscard]] int descriptor() const { return notices_.get(); }
  /// How long to wait for the descriptor before looking anyway.
  [[nodiscard]] double longest_wait(double seconds) const;
  /// Forgets the changes so far.
  void clear() const;
  void wait(double seconds) const;

 private:
  Descriptor notices_;
};

}  // namespace gpuseat::os
