#pragma once

#include <sys/types.h>

#include <optional>

#include "base/error.h"
#include "base/id_set.h"

namespace gpuseat::os {

/// The CPUs that a process may run on now; 0 is this one.
std::optional<IdSet> affinity(pid_t pid = 0);
[[nodiscard]] bool set_affinity(const IdSet& cpus, pid_t thread = 0);
/// The most that this process could widen its affinity to: the online CPUs of its cpuset.
IdSet cpuset();

/// A seat's cores and memory. An empty set is left as it is.
struct Binding {
  IdSet cpus;
  IdSet numa;
  bool only = false;  ///< other memory is forbidden, not just second choice
};

/// Each is an errno, or 0.
struct BindResult {
  int cpus_refused = 0;
  int memory_refused = 0;
  int preference_refused = 0;  ///< no failure: containers often forbid the call

  [[nodiscard]] bool succeeded() const { return cpus_refused == 0 && memory_refused == 0; }
};

/// Binds this thread, and what it starts or execs. It allocates nothing, so a child of vfork may call it.
BindResult bind(const Binding& binding);
/// For a result that has not succeeded.
Error bind_error(const Binding& binding, const BindResult& result, int status = kStatusFailure);

}  // namespace gpuseat::os
