#pragma once

#include <functional>

#include "tune/search.h"
#include "tune/sweep.h"

namespace gpuseat::tune {

/// Starts the copies of a choice under a sweep. False if they failed, or there is no time or trial left.
using SweepRunner = std::function<bool(const Candidate& choice, Sweep& sweep)>;

/// The search for a program that runs on and on. Copies start anew only for what a running one cannot change:
/// its share and its way of waiting.
void search_long_run(const Space& space, const SweepRunner& run, Search& search);

}  // namespace gpuseat::tune
