#pragma once

#include "rank/job_gpus.h"

namespace gpuseat::rank {

/// The cores that this launch may divide on this node, with --cpus applied.
CoreAllocation find_job_cores(const Node& node, const Caller& caller, Remarks& remarks);

}  // namespace gpuseat::rank
