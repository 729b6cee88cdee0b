#pragma once

#include <string>

#include "base/environment.h"
#include "config/options.h"

namespace gpuseat::launch {

/// The clients of an MPS server share their faults, so a reserved part has a server only with launches that
/// get the same text from this: fractions that run the same program, or those inside the same part. It is
/// empty outside a part, and with --mps on.
std::string server_group(const Options& options, const Environment& env);

}  // namespace gpuseat::launch
