#pragma once

#include "doctor/findings.h"

namespace gpuseat::report {

std::string doctor_text(const doctor::Facts& facts, const doctor::Findings& findings);
std::string doctor_json(const doctor::Facts& facts, const doctor::Findings& findings);

}  // namespace gpuseat::report
