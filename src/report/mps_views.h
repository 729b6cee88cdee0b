#pragma once

#include "mps/inspect.h"

namespace gpuseat::report {

std::string mps_table(const std::vector<mps::DaemonState>& daemons, const std::string& host);
/// On one line, so that several nodes can print theirs to one stream.
std::string mps_json(const std::vector<mps::DaemonState>& daemons, const std::string& host);

}  // namespace gpuseat::report
