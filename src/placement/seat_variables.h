#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// The variables that come from the table of variables and from --env. Those that the user has set stand.
namespace gpuseat::placement {

/// Names, each with a digest of its value, of the variables that gpuseat set for want of the user's own.
inline constexpr const char* kDefaultsVariable = "GPUSEAT_SEAT_DEFAULTS";

/// Adds them to the plan's own `changes`, and takes out of those what --keep-env names.
void add_variables(const Plan& plan, int rank, const Environment& env, EnvironmentChanges& changes);

/// Why a seat sets or removes this variable.
std::string reason_for(const Plan& plan, const std::string& name);

}  // namespace gpuseat::placement
