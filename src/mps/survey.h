#pragma once

#include "base/environment.h"
#include "placement/daemon.h"
#include "rank/allocation.h"

namespace gpuseat::mps {

/// Finds the control program, and any live daemon that a program started in `env` would attach to.
MpsFacts survey(const Environment& env, Remarks& remarks);

}  // namespace gpuseat::mps
