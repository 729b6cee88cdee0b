#pragma once

#include <optional>
#include <string>

#include "base/lists.h"
#include "rank/surroundings.h"

namespace gpuseat::rank {

enum class Scheduler { kNone, kSlurm, kPbs, kLsf, kFlux };

struct Job {
  Scheduler scheduler = Scheduler::kNone;
  std::string id;
  std::string step;  ///< the Slurm step that this process lives in; empty in a batch script

  /// "slurm-123", or empty text outside a job.
  [[nodiscard]] std::string name() const;
};

Job find_job(const Environment& env);

/// The counts in Slurm's "4,2(x3)". None if the text has another form.
Ints slurm_counts(std::string_view text);
/// This node's entry in one of Slurm's lists of counts.
std::optional<int> slurm_count_here(const Environment& env, std::string_view variable);

/// Under PBS or LSF, the host of each of the job's slots, in order. None when no list is at hand.
Strings slot_hosts(const Surroundings& around, const Job& job);
/// The file that PBS keeps for the job on this host, with a suffix such as ".env".
std::string pbs_job_file(const Surroundings& around, const Job& job, std::string_view suffix);
/// Schedulers and the kernel may or may not add the domain.
bool same_host(std::string_view one, std::string_view other);

/// The job's first process on this host, which lives as long as the job does.
const Ancestor* job_leader(const Surroundings& around, const Job& job);

}  // namespace gpuseat::rank
