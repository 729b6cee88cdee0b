#pragma once

#include "os/process.h"
#include "record/log.h"

namespace gpuseat::migrate {

inline constexpr std::string_view kJobV1Heading{"gpuseat-job 1\0", 14};

/// A job of version 1 as today's records, or none if it is cut short. It has the `arguments` of `gpuseat
/// submit` in place of a task. A process of that release may still look after it: if `runs` denies that, it
/// is given an end as interrupted.
std::vector<record::Record> convert_job(
    std::string_view text, const std::function<bool(const std::string& boot, const os::ProcessId&)>& runs);

}  // namespace gpuseat::migrate
