#pragma once

#include <optional>
#include <string>

#include "base/id_set.h"
#include "base/lists.h"

/// The forms in which Slurm writes counts, hosts and its own record of a job.
namespace gpuseat::scheduler {

/// The counts in "4,2(x3)". None if the text has another form.
Ints slurm_counts(std::string_view text);

/// Whether a list such as "n[1-3,07],gpu4" names this host.
bool host_list_names(std::string_view list, std::string_view host);

/// A node's GPUs, in the host's numbers, from what `scontrol --details show job` prints.
std::optional<IdSet> gpus_in_record(std::string_view record, std::string_view node);

}  // namespace gpuseat::scheduler
