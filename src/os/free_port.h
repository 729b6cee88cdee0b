#pragma once

#include <optional>

namespace gpuseat::os {

/// A TCP port that nobody uses, and that the kernel gives to no one else for a minute. A server that sets
/// SO_REUSEADDR can listen on it at once.
std::optional<int> free_port();

}  // namespace gpuseat::os
