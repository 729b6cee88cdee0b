#pragma once

#include "batch/journal.h"
#include "batch/slots.h"

namespace gpuseat::batch {

/// How a batch reaches the user.
struct Voice {
  Say say;
  std::function<void(const std::string&)> output;
  std::function<void()> progress;
};

struct Ending {
  int ran = 0;  ///< tasks that this copy brought to an end
  double seconds = 0;
  int slots = 0;
  std::string reason;  ///< why it left tasks unstarted, if it did
};

/// Runs the journal's unfinished tasks in the room. With `peers`, it also waits for those that other copies
/// run.
Ending run_tasks(Journal& journal, Room& room, const Options& seating, const BatchOptions& options,
                 bool peers, const Voice& voice);

}  // namespace gpuseat::batch
