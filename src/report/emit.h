#pragma once

#include "placement/plan.h"

namespace gpuseat::report {

/// In the order of the choices of --emit.
enum class Emission { kSlurm, kOpenMpi, kMpich, kPals, kShell };

/// The plan's seats for a place without gpuseat. What the form cannot say is added to the plan's warnings.
std::string emit(Plan& plan, Emission form, int nodes, bool warn_of_sharing);

}  // namespace gpuseat::report
