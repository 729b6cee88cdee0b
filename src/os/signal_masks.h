#pragma once

#include <sys/types.h>

#include <cstdint>

#include "os/descriptor.h"

namespace gpuseat::os {

/// What another process does with each signal.
class SignalMasks {
 public:
  /// A process blocks all signals for a moment as it starts a child or a thread. That says nothing of what it
  /// does with them, so it has until the deadline to go back to its own mask.
  SignalMasks(pid_t pid, const Deadline& deadline);

  /// Whether the signal would end it outright, as it neither catches, blocks nor ignores it.
  [[nodiscard]] bool would_die_of(int signal) const;
  /// Whether it has a handler for the signal, or blocks it to wait for it.
  [[nodiscard]] bool handles(int signal) const;

 private:
  std::uint64_t caught_ = 0;
  std::uint64_t ignored_ = 0;
  std::uint64_t blocked_ = 0;
};

}  // namespace gpuseat::os
