#pragma once

#include "jobs/store.h"

namespace gpuseat::report {

std::string jobs_text(const std::vector<jobs::SubmittedJob>& all);
std::string jobs_json(const std::vector<jobs::SubmittedJob>& all, const jobs::JobStore& store);

}  // namespace gpuseat::report
