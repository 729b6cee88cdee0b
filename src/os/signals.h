#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "os/descriptor.h"

namespace gpuseat::os {

struct Signal {
  int number = 0;
  bool from_terminal = false;  ///< then the whole foreground group had it
  pid_t sender = 0;
  std::optional<int> value = {};  ///< of one that was queued
};

/// Holds signals back, from before the first child is started, so that none is lost. One that came in
/// ignored, as under nohup, is left so. They stay blocked afterwards: one that comes late must not replace
/// the exit status.
class HeldSignals {
 public:
  explicit HeldSignals(const std::vector<int>& signals);

  /// In a child: the mask from before.
  void release() const;
  /// Readable while a signal waits.
  [[nodiscard]] int descriptor() const { return queue_.get(); }
  /// Those that have come, without waiting.
  [[nodiscard]] std::vector<Signal> take() const;

 private:
  sigset_t before_{};
  Descriptor queue_;
};

/// Whether a signal that asks a process to end is held back now.
bool termination_is_pending();
/// Ends this process by the signal, so that a shell's loop around it ends too.
[[noreturn]] void die_of(int signal);

}  // namespace gpuseat::os
