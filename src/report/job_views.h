#pragma once

#include "reserve/jobs.h"

namespace gpuseat::report {

std::string jobs_text(const std::vector<reserve::Job>& jobs);
std::string jobs_json(const std::vector<reserve::Job>& jobs, const reserve::JobStore& store);

}  // namespace gpuseat::report
