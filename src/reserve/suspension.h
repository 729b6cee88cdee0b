#pragma once

#include "base/environment.h"
#include "exec/tree.h"
#include "gpu/checkpoint.h"
#include "ledger/turns.h"

namespace gpuseat::reserve {

inline constexpr const char* kCheckpointCommand = "--checkpoint";

/// Suspends and resumes one tree. `cards` are those that it holds, the same each time.
class Suspension {
 public:
  explicit Suspension(const Environment& env) : env_(env) {}

  /// Moves its GPU state to host memory and stops it, or throws and leaves it running. `gpu_mib` is how much
  /// of that there is at most.
  void suspend(exec::Tree& tree, const ledger::Offer& cards, double gpu_mib);
  /// Lets it go on, or throws and leaves it suspended.
  void resume(exec::Tree& tree, const ledger::Offer& cards);

  /// Why it cannot go back onto the card at this position just now, or empty text.
  [[nodiscard]] std::string lack_of_room(int card, const gpu::Reading& reading) const {
    return gpu::lack_of_room(checkpoints_, card, reading);
  }
  /// The error with which the driver lost one of its processes, or empty text.
  [[nodiscard]] const std::string& loss() const { return loss_; }

 private:
  /// To the host with `pids`, and back without.
  void move(const ledger::Offer& cards, const std::optional<Ints>& pids);

  const Environment& env_;
  gpu::Checkpoints checkpoints_;
  std::string loss_;
};

/// What a Suspension runs in a process of its own, with its order on standard input. Returns what that is to
/// print.
std::string run_checkpoint(const Strings& arguments);

}  // namespace gpuseat::reserve
