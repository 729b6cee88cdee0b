#pragma once

#include "batch/journal.h"
#include "batch/options.h"
#include "batch/slots.h"
#include "exec/supervisor.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// How a batch reaches the user. None of these waits for a reader.
struct Console {
  launch::Say say;
  std::function<void(const std::string&)> output;
  /// Writes what it can of the output so far. True once nothing is left. Throws if the reader has gone.
  std::function<bool()> flush;
  std::function<void()> progress;
};

/// All that a batch does to the world besides its journal, so that tests can stand in for it.
struct Machine {
  Slots& slots;
  exec::Supervisor& supervisor;
  std::function<double()> clock;  ///< in seconds
  std::string host;
  std::optional<double> job_seconds_left = {};
};

struct Ending {
  int ran = 0;  ///< tasks that this copy brought to an end
  double seconds = 0;
  int slots = 0;
  std::string reason;    ///< why it left tasks unstarted, if it did
  bool stopped = false;  ///< by a signal or the time limit
  bool interrupted = false;
};

int unfinished(const Journal& journal);

/// Runs the journal's unfinished tasks. With `peers`, it also waits for those that other copies run.
Ending run_tasks(Journal& journal, const Machine& machine, const BatchOptions& options, bool peers,
                 const Console& console);

}  // namespace gpuseat::batch
