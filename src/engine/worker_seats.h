#pragma once

#include "engine/meters.h"
#include "os/signals.h"
#include "search/autopilot.h"

namespace gpuseat::engine {

/// Seats for processes that another program starts, such as the workers of Python's Executor. Those that
/// share a card take turns as a batch's tasks do.
class WorkerSeats {
 public:
  WorkerSeats(const launch::Launch& launch, const os::ProcessId& caller);

  /// For a process in each seat.
  [[nodiscard]] const std::vector<Environment>& environments() const { return environments_; }

  /// Follows the caller's orders, a line each on the socket that is standard input, until the seats are free:
  ///
  ///     user PID SEAT   that process sits there, and is stopped if the seats are taken away
  ///     release         they are free once those users have ended, the caller apart
  ///     stop            likewise, and the users are stopped now
  ///
  /// The caller's end counts as `stop`, and so do `endings`, by which a time limit or a cancellation comes.
  /// The socket then takes no more orders.
  void serve(const os::HeldSignals& endings);

 private:
  /// Returns the seconds until the next step.
  double steer();

  const launch::Launch& launch_;
  os::ProcessId caller_;
  std::vector<Environment> environments_;
  TaskMeters meters_;
  std::map<int, search::Autopilot> pilots_;  ///< by card
  Clock clock_ = steady_clock();
};

}  // namespace gpuseat::engine
