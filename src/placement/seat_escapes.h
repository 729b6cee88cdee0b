#pragma once

#include "base/environment.h"
#include "base/error.h"
#include "placement/plan.h"

/// Commands that choose GPUs for themselves, and whether that takes them out of their seats.
namespace gpuseat::placement {

/// For the first of them that is certain to take any rank out of its seat.
std::optional<Error> escape_error(const Plan& plan, const std::vector<programs::Escape>& escapes);
/// Throws that for the plan's command, or for a mask in --env.
void refuse_escapes(const Plan& plan, const Environment& env);

/// For those that it may take.
Warnings escape_warnings(const Plan& plan, const programs::Requirements& program);

}  // namespace gpuseat::placement
