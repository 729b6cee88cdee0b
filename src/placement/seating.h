#pragma once

#include "base/environment.h"
#include "placement/plan.h"

namespace gpuseat::placement {

/// Seats every rank. Does no I/O, and gives the same plan for the same input. Throws when the request cannot
/// be met. The directories of the daemons that are to be started are left for the caller to fill in.
Plan make_plan(Node node, const Options& options, Allocation allocation, MpsFacts mps,
               const Environment& env);

/// `near` are the CPUs that are local to the seat's GPUs.
void add_core(Seat& seat, const Core& core, const IdSet& near);

}  // namespace gpuseat::placement
