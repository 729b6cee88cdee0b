#pragma once

#include "script/job_spec.h"

namespace gpuseat::script {

/// The whole script. `program` is the path of gpuseat.
std::string job_script(const JobSpec& request, const std::string& program);

}  // namespace gpuseat::script
