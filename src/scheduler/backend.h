#pragma once

#include "os/spawn.h"
#include "scheduler/job.h"
#include "scheduler/submission.h"

namespace gpuseat::scheduler {

/// A scheduler's names for things. Lists are separated by spaces.
struct Facts {
  std::string_view name = {};
  std::string_view queue_variable = {};
  std::string_view variables = {};         ///< those that bear on seating, for a bug report
  std::string_view submit = {};            ///< the command that takes a script on its standard input
  std::string_view directive_prefix = {};  ///< "#SBATCH"
  std::string_view launcher = {};          ///< the usual one
  std::string_view first_line = {};        ///< what a script must do before anything else
};

/// All that gpuseat knows of one scheduler. The defaults are those of a machine without one.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual Facts facts() const { return {}; }
  [[nodiscard]] virtual std::optional<Job> job_in(const Environment& /*env*/) const { return {}; }
  [[nodiscard]] virtual std::optional<double> seconds_left(const Environment& /*env*/,
                                                           const Job& /*job*/) const {
    return {};
  }

  /// The host of each of the job's slots, in order. None when no list is at hand.
  [[nodiscard]] virtual Strings slot_hosts(const Surroundings& /*around*/) const { return {}; }
  /// How many tasks the scheduler's own launcher started on this node.
  [[nodiscard]] virtual std::optional<int> tasks_here(const Surroundings& /*around*/) const { return {}; }

  /// How many CPUs the job has here. `copied` says that the variables may be the first node's.
  [[nodiscard]] virtual std::optional<int> cpu_count(const Surroundings& /*around*/, bool /*copied*/) const {
    return {};
  }
  /// Which they are, where the scheduler lists them.
  [[nodiscard]] virtual IdSet listed_cpus(const Surroundings& /*around*/) const { return {}; }
  /// Whether OMP_NUM_THREADS is the scheduler's own doing.
  [[nodiscard]] virtual bool set_the_threads(const Environment& /*env*/) const { return false; }

  /// The job's GPUs here in the host's numbers, by a record other than its variables. It may be slow to get.
  [[nodiscard]] virtual IdSet listed_gpus(const Surroundings& /*around*/) const { return {}; }
  /// The variables that the job was given on this host, before a launcher overwrote them.
  [[nodiscard]] virtual Environment host_variables(const Surroundings& /*around*/) const { return {}; }
  /// Whether each task's mask holds GPUs that no other task's does.
  [[nodiscard]] virtual bool masks_each_task(const Surroundings& /*around*/) const { return false; }
  /// The GPUs of an MPS daemon that the scheduler started for the job.
  [[nodiscard]] virtual std::optional<std::string> mps_mask(const Environment& /*env*/) const { return {}; }

  /// Calls that start a command, once appended, on every node. With `all_gpus` the copies must see all of the
  /// job's GPUs between them, which can take several on a node.
  [[nodiscard]] virtual std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                              bool all_gpus) const;
  /// Whether such a call's output tells of a failure that its status does not.
  [[nodiscard]] virtual bool tells_of_failure(std::string_view /*output*/) const { return false; }

  /// Without their prefix. Throws for text that the scheduler cannot be given as it is.
  [[nodiscard]] virtual Strings directives(const JobRequest& /*request*/) const { return {}; }
  /// Whether a directive is a request for GPUs, of which a job may have only one.
  [[nodiscard]] virtual bool asks_for_gpus(const std::string& /*directive*/) const { return false; }
  /// The job's id, if this line of the submit command's output gives it.
  [[nodiscard]] virtual std::string submitted_id(const std::string& line) const;
};

const Backend& backend(Scheduler scheduler);

// What the schedulers' own files share.
const Backend& slurm_backend();
const Backend& pbs_backend();
const Backend& lsf_backend();
const Backend& flux_backend();

inline constexpr int kMostSlots = 4000000;

/// What a scheduler's command prints; empty if it fails.
std::string answer_of(const Strings& command, const Environment& env);
/// From [DAYS-][[HOURS:]MINUTES:]SECONDS.
std::optional<double> clock_seconds(const std::string& text);
/// Each host once, with the position of its first slot. Throws if there is none.
std::vector<std::pair<std::string, int>> distinct_hosts(const Strings& slot_hosts);
/// A value for qsub or bsub, which know quotes but no escapes, and may hand it on to a shell.
std::string plain_value(const std::string& text, std::string_view option,
                        std::string_view refused = "\"'\\$`");

}  // namespace gpuseat::scheduler
