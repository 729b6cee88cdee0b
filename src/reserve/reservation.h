#pragma once

#include "config/options.h"
#include "reserve/guard.h"

namespace gpuseat::reserve {

/// Waits for the GPUs, which are this process's from then on, and narrows `options` to them and their share
/// of the cores. `env` gains the reservation's id.
void reserve_gpus(const Terms& terms, const Strings& command, Options& options, Environment& env,
                  const Say& say);

/// Narrows `options` as on an idle machine, and takes nothing.
void imagine_reservation(int count, Options& options, const Environment& env);

}  // namespace gpuseat::reserve
