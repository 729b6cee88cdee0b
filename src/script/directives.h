#pragma once

#include "script/request.h"

namespace gpuseat::script {

/// The script's lines for the scheduler, each with its #SBATCH, #PBS or #BSUB.
/// Throws for text that the scheduler cannot be given as it is, and for an option that the site forbids.
Strings directives(const JobSpec& request);

}  // namespace gpuseat::script
