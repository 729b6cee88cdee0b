#pragma once

#include "jobs/store.h"
#include "launch/say.h"

/// The processes that a dispatcher starts for one job, with that job's variables, directory and output.
namespace gpuseat::jobs {

/// `claim` is from JobFile::claim(), and `request` is the job's file in the ledger.
void start_job_process(const JobStore& store, const SubmittedJob& job, const os::Descriptor& claim,
                       const os::Descriptor& request);
pid_t start_on_end_process(const JobStore& store, const SubmittedJob& job);

/// All that comes between the plan and the start of a launch.
using GetReady = std::function<void(launch::Launch&, const std::optional<monitor::RecordRequest>&)>;

/// Has a guard take the job's GPUs, runs the job, and notes how it ended.
int run_job_process(const JobStore& store, const std::string& id, const GetReady& get_ready,
                    const launch::Say& say);
/// Runs an ended job's --on-end command, unless that has been done.
int run_on_end_process(const JobStore& store, const std::string& id, const launch::Say& say);

}  // namespace gpuseat::jobs
