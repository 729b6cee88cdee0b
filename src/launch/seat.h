#pragma once

#include <functional>

#include "launch/launch.h"

namespace gpuseat::launch {

using Warn = std::function<void(const std::string&)>;

/// Binds this process to a rank's cores and memory and replaces it with the program.
/// Throws if it cannot, with status 126 or 127 where a shell would give those.
[[noreturn]] void become_program(const Launch& launch, int rank, const Strings& command, const Warn& warn);

}  // namespace gpuseat::launch
