#pragma once

#include "cli/command.h"
#include "monitor/recorder.h"

namespace gpuseat::cli {

/// What --report asks for, if it is given. `kind` is `run` or `batch`, and `command` what follows its flags.
std::optional<monitor::RecordRequest> record_request(const Invocation& call, const Command& kind,
                                                     const Strings& command);

}  // namespace gpuseat::cli
