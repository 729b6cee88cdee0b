#pragma once

#include <functional>

#include "os/channel.h"

namespace gpuseat::reserve {

/// Runs a guard in a child, and another whenever that one is killed or fails, since a parked program depends
/// on it. A guard sends its request's file through the channel once it holds its cards, and each later guard
/// gets the last such file. So the request never lacks its lock. `once_started` runs here after the first
/// fork.
void watch_over(const std::function<int(const os::Channel& deputy, os::Descriptor file)>& guard,
                const std::function<void()>& once_started);

}  // namespace gpuseat::reserve
