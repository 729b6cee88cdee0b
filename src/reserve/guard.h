#pragma once

#include "reserve/terms.h"
#include "reserve/waiting.h"

/// A guard is a small process beside a program. It queues for the program's GPUs, holds them until that has
/// ended, however it did, and stops it at its time limit. The program inherits nothing that it could lose or
/// pass on.
namespace gpuseat::reserve {

using Say = std::function<void(std::string_view kind, const std::string& text)>;

struct Grant {
  std::string id;
  Ints gpus;
};

/// Starts a guard for this process, and returns once that holds the cards. The guard calls `say` too.
Grant guard_reservation(const Terms& terms, const Request& request, const Wish& wish, const Environment& env,
                        const Say& say);

/// The same for a time limit alone.
void guard_time_limit(double seconds, const Environment& env, const Say& say);

}  // namespace gpuseat::reserve
