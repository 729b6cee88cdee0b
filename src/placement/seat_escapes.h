#pragma once

#include "base/environment.h"
#include "placement/plan.h"

/// Commands that choose GPUs for themselves, and whether that takes them out of their seats.
namespace gpuseat::placement {

/// Throws if the plan's command, or a mask in --env, is certain to take any rank out of its seat.
void refuse_escapes(const Plan& plan, const Environment& env);

/// For those that it may take.
Warnings escape_warnings(const Plan& plan, const programs::Needs& program);

}  // namespace gpuseat::placement
