#pragma once

#include <optional>
#include <string>

#include "base/environment.h"
#include "base/id_set.h"
#include "os/runtime_directory.h"

/// Slurm's own record of a job, for the few launches whose variables do not say which GPUs are the job's.
namespace gpuseat::rank {

/// Whether a list such as "n[1-3,07],gpu4" names this host.
bool host_list_names(std::string_view list, std::string_view host);

/// A node's GPUs, in the host's numbers, from what `scontrol --details show job` prints.
std::optional<IdSet> gpus_in_record(std::string_view record, std::string_view node);

/// Asks the controller. With `runtime`, only the node's first rank does, and the others read its answer.
std::optional<IdSet> ask_slurm_for_gpus(const Environment& env, const os::RuntimeDirectory* runtime);

}  // namespace gpuseat::rank
