#pragma once

#include <optional>
#include <string>

#include "base/lists.h"
#include "scheduler/surroundings.h"

namespace gpuseat::scheduler {

enum class Scheduler { kNone, kSlurm, kPbs, kLsf, kFlux, kGridEngine, kHtCondor };

struct Job {
  Scheduler scheduler = Scheduler::kNone;
  std::string id;
  std::string step;  ///< Slurm's step, or Flux's job within the job; empty in a batch script

  /// "slurm-123", or empty text outside a job.
  [[nodiscard]] std::string name() const;
};

Job find_job(const Environment& env);

/// The queue or partition of the job that this process is in; empty if there is none.
std::string find_queue(const Environment& env);

/// Whether the scheduler will kill this process, and all that it starts, when its step ends.
bool ends_with_its_step();

/// Schedulers and the kernel may or may not add the domain.
bool same_host(std::string_view one, std::string_view other);

/// The job's first process on this host, which lives as long as the job does.
const Ancestor* job_leader(const Surroundings& around, const Job& job);

}  // namespace gpuseat::scheduler
