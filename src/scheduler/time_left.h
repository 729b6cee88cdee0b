#pragma once

#include "base/environment.h"

namespace gpuseat::scheduler {

/// The seconds until the scheduler ends this job. Nothing outside a job, without a limit, or if it does not
/// say.
std::optional<double> seconds_left(const Environment& env);

}  // namespace gpuseat::scheduler
