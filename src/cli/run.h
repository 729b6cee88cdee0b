#pragma once

#include "cli/command.h"
#include "launch/launch.h"
#include "monitor/recorder.h"

/// What `run` and `submit` share.
namespace gpuseat::cli {

inline constexpr config::OptionSpec kTimeLimitOption{
    "time-limit", "TIME", "stop the program safely after this long", config::OptionSpec::kFlagOnly};

/// All that comes between the plan and the start of these ranks: MPS, the warnings and the recording.
void get_ready(launch::Launch& launch, const Ints& ranks, std::optional<monitor::RecordRequest> recording);

}  // namespace gpuseat::cli
