#pragma once

#include "doctor/findings.h"

namespace gpuseat::doctor {

/// The node as hwloc XML that --topology reads, with the driver's facts, the findings and the variables that
/// bear on seating. Only variables on a fixed list go in, and no serial number, network address or host name.
std::string capture(const Facts& facts, const Findings& findings, const std::string& version);

}  // namespace gpuseat::doctor
