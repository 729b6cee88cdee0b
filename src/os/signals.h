#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "os/descriptor.h"

namespace gpuseat::os {

/// Holds signals back, from before the first child is started, so that none is lost. They stay blocked
/// afterwards: one that comes late must not replace the exit status.
class HeldSignals {
 public:
  explicit HeldSignals(const std::vector<int>& signals);

  /// In a child: the mask from before.
  void release() const;
  [[nodiscard]] siginfo_t next() const;
  /// The next signal's number, unless the deadline comes first.
  [[nodiscard]] std::optional<int> next(const Deadline& deadline) const;

 private:
  sigset_t held_{};
  sigset_t before_{};
};

}  // namespace gpuseat::os
