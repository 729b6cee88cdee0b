#pragma once

#include "jobs/store.h"

namespace gpuseat::jobs {

/// The one process for all jobs that wait in a queue log. It gives each a process of its own when its turn
/// comes, and ends with the last. It knows nothing that the logs do not say, so a standby takes over if it is
/// killed. Descriptor 3 has the queue's lock, and a standby's standard input ends with the dispatcher.
int run_dispatcher(const JobStore& store, const std::string& queue, const Environment& env, bool is_standby);

}  // namespace gpuseat::jobs
