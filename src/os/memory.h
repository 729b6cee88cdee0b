#pragma once

#include <functional>
#include <optional>
#include <string>

namespace gpuseat::os {

using FileReader = std::function<std::optional<std::string>(const std::string& path)>;

/// What this process could still get without swapping, in MiB: the machine's, or less where a cgroup says so.
double available_memory_mib(const FileReader& read);
double available_memory_mib();

}  // namespace gpuseat::os
