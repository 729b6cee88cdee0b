#pragma once

#include "scheduler/job.h"

/// A rank is always seen against its job.
namespace gpuseat::rank {

using scheduler::Ancestor;
using scheduler::DeviceAccess;
using scheduler::find_job;
using scheduler::Job;
using scheduler::job_leader;
using scheduler::look_around;
using scheduler::Scheduler;
using scheduler::Surroundings;

}  // namespace gpuseat::rank
