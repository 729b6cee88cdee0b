#pragma once

#include "scheduler/backend.h"

namespace gpuseat::scheduler {

/// A step beside the job's own. Throws unless the job runs, since srun would wait for one that is pending.
Visit visit_slurm_job(const std::string& job, Environment env);

}  // namespace gpuseat::scheduler
