#pragma once

#include "base/environment.h"

namespace gpuseat::scheduler {

/// The seconds until the scheduler ends this job. Nothing outside a job, without a limit, or if it does not
/// say.
std::optional<double> seconds_left(const Environment& env);

/// How many nodes the job has, if this process is in its script or shell. Otherwise 0.
int nodes_of_script(const Environment& env);

}  // namespace gpuseat::scheduler
