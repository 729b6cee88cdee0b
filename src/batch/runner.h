#pragma once

#include "batch/journal.h"
#include "batch/machine.h"
#include "batch/options.h"
#include "batch/tagged_output.h"

namespace gpuseat::batch {

struct Ending {
  int ran = 0;  ///< tasks that this copy brought to an end
  double seconds = 0;
  int slots = 0;
  std::string reason;    ///< why it left tasks unstarted, if it did
  bool stopped = false;  ///< by a signal or the time limit
  bool interrupted = false;
  std::vector<Sharing> choices = {};
};

int unfinished(const Journal& journal);

/// Who else takes tasks from the journal.
enum class Company {
  kNone,
  kOtherJobs,
  kPeers,  ///< copies under one launcher, which kills all when one fails, so none leaves while another works
};

/// Runs the journal's unfinished tasks.
Ending run_tasks(Journal& journal, const Machine& machine, const BatchOptions& options, Company company,
                 const Console& console);

}  // namespace gpuseat::batch
