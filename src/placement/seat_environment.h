#pragma once

#include "base/environment.h"
#include "placement/plan.h"

namespace gpuseat::placement {

inline constexpr const char* kPipeVariable = "CUDA_MPS_PIPE_DIRECTORY";

/// What must change in `env` for the program of this rank.
EnvironmentChanges seat_environment(const Plan& plan, int rank, const Environment& env);
/// The same for another program than the plan was made for.
EnvironmentChanges seat_environment(const Plan& plan, int rank, const Environment& env,
                                    const programs::Requirements& program);
/// What that program will do in the seat that the user should know of.
Warnings program_warnings(const Plan& plan, int rank, const Environment& env,
                          const programs::Requirements& program);

/// The CUDA_VISIBLE_DEVICES that one of gpuseat's daemons starts with.
std::string daemon_mask(const Plan& plan, const Daemon& daemon);

/// Throws if a mask cannot be spelled as asked, and warns of variables that do not fit the seats.
void check_environment(Plan& plan, const Environment& env);

}  // namespace gpuseat::placement
