#pragma once

#include <string>

#include "base/environment.h"
#include "placement/plan.h"

/// A plan for people and for programs. `ranks` are the seats to show.
namespace gpuseat::report {

/// "8 ranks on 4 NVIDIA H200 and 64 cores, with MPS".
std::string plan_summary(const Plan& plan, const Ints& ranks);
/// "start", "adopt" or "off".
std::string mps_action(const Plan& plan, const Ints& ranks);

std::string plan_table(const Plan& plan, const Ints& ranks);
std::string plan_reasons(const Plan& plan, const Ints& ranks, const Environment& env);
std::string plan_json(const Plan& plan, const Ints& ranks, const Environment& env);
std::string plan_svg(const Plan& plan, const Ints& ranks);
std::string seats_svg(const Node& node, const std::vector<RankedSeat>& seats, const std::string& title);

}  // namespace gpuseat::report
