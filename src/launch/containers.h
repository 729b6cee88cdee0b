#pragma once

#include "base/environment.h"
#include "programs/programs.h"

namespace gpuseat::launch {

/// With --cleanenv or --contain, Apptainer and Singularity would drop the mask or the pipe directory without
/// a word. `env` is the program's, with the `seat` in it, and `outer` what it was before.
void carry_into_container(const programs::Requirements& needs, const EnvironmentChanges& seat,
                          const Environment& outer, Environment& env);

}  // namespace gpuseat::launch
