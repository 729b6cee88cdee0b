#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace gpuseat::engine {

/// The states of a task. It is pending, then running, and then has one of the others. One that is stopped or
/// is to be retried will run again.
enum class Outcome : std::uint8_t {
  kPending,
  kRunning,
  kStopped,
  kRetry,
  kDone,
  kFailed,
  kTimedOut,
  kFaulted,
  kCancelled
};

inline constexpr auto kOutcomeNames = std::to_array<std::string_view>(
    {"pending", "running", "stopped", "retry", "done", "failed", "timeout", "fault", "cancelled"});

inline std::string_view outcome_name(Outcome outcome) {
  return kOutcomeNames.at(static_cast<std::size_t>(outcome));
}
inline bool is_failure(Outcome outcome) { return outcome > Outcome::kDone; }
inline bool is_final(Outcome outcome) { return outcome >= Outcome::kDone; }

}  // namespace gpuseat::engine
