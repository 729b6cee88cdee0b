#pragma once

#include "batch/slots.h"
#include "exec/supervisor.h"

namespace gpuseat::batch {

/// All that a batch does to the world besides its journal, so that tests can stand in for it.
struct Machine {
  Slots& slots;
  exec::Supervisor& supervisor;
  std::function<double()> clock;  ///< in seconds
  std::string host;
  std::optional<double> job_seconds_left = {};
  /// Of a reservation, whose limit may be extended.
  std::function<std::optional<double>()> reserved_seconds_left = [] { return std::nullopt; };
};

}  // namespace gpuseat::batch
