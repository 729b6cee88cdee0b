#pragma once

#include "base/environment.h"

/// Tasks that PBS starts on a job's hosts. Left to itself, pbsdsh gives them neither the caller's directory
/// nor its variables, and exits with 0 whatever becomes of them.
namespace gpuseat::scheduler {

inline constexpr std::string_view kPbsTaskCommand = "pbs-task";

/// Runs `pbsdsh FLAGS -- COMMAND`, given as words, without those faults. Returns the status of a task that
/// failed.
int run_pbsdsh(const Strings& line, const Environment& env);

/// Does as `rsh HOST WORDS` would, but within the job, so that the command gets that host's GPUs and ends
/// with the job.
int run_as_rsh(const Strings& arguments, const Environment& env);

/// What pbsdsh starts, with the arguments after kPbsTaskCommand.
int run_pbs_task(const Strings& arguments, const Environment& env);

}  // namespace gpuseat::scheduler
