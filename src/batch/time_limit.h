#pragma once

#include "base/environment.h"

namespace gpuseat::batch {

/// The seconds until the scheduler ends this job. Nothing outside a job, without a limit, or if it does not
/// say.
std::optional<double> job_seconds_left(const Environment& env);

}  // namespace gpuseat::batch
