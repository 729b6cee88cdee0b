#pragma once

#include <map>

#include "base/text.h"

/// The library has the gpuseat program beside it do the planning, so that hwloc, NVML and their faults stay
/// out of the caller's process, and nothing is forked there. src/cli/library.h has the protocol.
namespace gpuseat::library {

using SeatFacts = std::multimap<std::string, std::string, std::less<>>;

struct PlannerAnswer {
  SeatFacts whole;
  std::vector<SeatFacts> seats;
};

/// Runs `gpuseat library ARGUMENTS OPTIONS`, or throws what it said.
PlannerAnswer ask_planner(Strings arguments, const char* options);

/// Empty text if it is not there.
const std::string& fact(const SeatFacts& facts, std::string_view key);

}  // namespace gpuseat::library
