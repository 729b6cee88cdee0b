#pragma once

#include <optional>
#include <string>

#include "base/id_set.h"

/// Slurm's own record of a job, for the few launches whose variables do not say which GPUs are the job's.
namespace gpuseat::scheduler {

/// Whether a list such as "n[1-3,07],gpu4" names this host.
bool host_list_names(std::string_view list, std::string_view host);

/// A node's GPUs, in the host's numbers, from what `scontrol --details show job` prints.
std::optional<IdSet> gpus_in_record(std::string_view record, std::string_view node);

}  // namespace gpuseat::scheduler
