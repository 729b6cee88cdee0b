#pragma once

#include <sys/types.h>

#include <optional>

#include "base/id_set.h"

namespace gpuseat::os {

/// The CPUs that a process may run on now; 0 is this one.
std::optional<IdSet> affinity(pid_t pid = 0);
[[nodiscard]] bool set_affinity(const IdSet& cpus, pid_t thread = 0);
/// The most that this process could widen its affinity to: the online CPUs of its cpuset.
IdSet cpuset();

/// These leave errno set when they fail. Both policies pass through exec.
[[nodiscard]] bool prefer_memory(const IdSet& numa_nodes);
[[nodiscard]] bool bind_memory(const IdSet& numa_nodes);

}  // namespace gpuseat::os
