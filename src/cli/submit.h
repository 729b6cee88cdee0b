#pragma once

#include "jobs/job.h"

namespace gpuseat::cli {

/// The task of a job that has the arguments of `gpuseat submit` in place of one. Enters the job's directory.
jobs::ResolvedTask task_from_arguments(const jobs::SubmittedJob& job);

/// What follows jobs::kHelperCommand.
int run_job_helper(const Strings& arguments, const Environment& env);

}  // namespace gpuseat::cli
