#pragma once

#include "launch/seat.h"

namespace gpuseat::engine {

using launch::Launch;
using launch::Say;

struct CopiesEnding {
  int status = 0;            ///< of the first that failed, or 0
  bool interrupted = false;  ///< that one died of a SIGINT which this process had too
  bool terminated = false;   ///< this process had a SIGTERM
  bool warned = false;       ///< a copy was warned or asked to stop from outside
};

/// Starts the program in every seat, or in this rank's own, passes signals on, and waits for all that the
/// copies start. Standard input goes to the first copy. Throws, after the wait, if a copy could not be
/// started. `lifeline` is a reservation's.
CopiesEnding run_copies(const Launch& launch, const Strings& command, int lifeline, const Say& say);

}  // namespace gpuseat::engine
