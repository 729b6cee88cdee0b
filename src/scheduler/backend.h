#pragma once

#include <array>

#include "os/spawn.h"
#include "scheduler/job.h"
#include "scheduler/submission.h"

namespace gpuseat::scheduler {

/// A scheduler's names for things. Lists are separated by spaces.
struct Conventions {
  std::string_view name = {};
  std::string_view queue_variable = {};
  std::string_view variables = {};             ///< those that bear on seating, for a bug report
  std::string_view submit = {};                ///< the command that takes a script on its standard input
  std::string_view directive_prefix = {};      ///< "#SBATCH"
  std::string_view launcher = {};              ///< the usual one
  std::string_view first_line = {};            ///< what a script must do before anything else
  std::string_view own_launchers = {};         ///< those that work under no other scheduler
  std::string_view requeue = {};               ///< the line with which a script has itself run again
  std::string_view restarts_variable = {};     ///< tells apart the runs of a job that keeps its id
  bool can_warn = false;                       ///< of the job's end, by a signal
  std::string_view requeue_element = requeue;  ///< for one job of an array, which must leave the others alone
  bool may_only_count_gpus = false;            ///< and leave a job to guess which are its own
  std::string_view mpi_wrapper = {};           ///< the command of gpuseat's that MPI's launchers need
  /// Where those would start a rank for each core: flags for a shell, with which each host gets
  /// {ranks-per-node}.
  std::string_view rank_hosts = {};
  bool mpirun_spans_nodes = true;
  bool holds_own_node = true;  ///< whether on_every_node() with all GPUs has a call for the caller's node
};

/// What to tell a user whose request to the scheduler is in the way.
struct Remedies {
  std::string_view title = "the scheduler";
  std::string_view per_node = "ask for GPUs per node, not per task";
  std::string_view unfence = per_node;  ///< where cgroups part the ranks' GPUs
  std::string_view near_cores = "ask for cores beside the GPUs";
  std::string_view own_share = {};  ///< where the scheduler may have set the MPS share
  std::string_view unhand = {};     ///< the flags with which tasks get no GPUs of their own
  std::string_view whole_nodes = "ask the scheduler for all of the node's";
};

/// How a process came to be on its node.
struct Start {
  bool by_scheduler = false;  ///< it is one of the scheduler's own tasks
  bool copied = false;        ///< its variables may be the first node's
};

/// What a scheduler's variables say of the job's GPUs on this node. Lists are in the host's numbers.
struct GpuGrant {
  std::string all;          ///< where they are all listed
  std::string some;         ///< else, under a copied mask, the few that are
  std::string first_nodes;  ///< what a copied mask would hold
  std::optional<int> on_node;
  std::optional<int> for_daemon;  ///< all that another launcher's daemon got, since it counts as one task
  std::string promised_by;        ///< the variable that says that there are GPUs here
};

/// GPUs that the scheduler gave to one task alone.
struct Handout {
  int of_job = 0;      ///< how many the job has on the node
  bool apart = false;  ///< no two tasks have the same one
};

/// What a scheduler that names no GPUs says of them.
struct GpuCount {
  std::optional<int> granted;  ///< on this node; absent if it gave no answer
  bool alone = false;          ///< no other job runs here
};

/// A call that starts a command, once appended, inside a running job, from outside it.
struct Visit {
  Strings command;
  Environment env;
  int tasks = 1;  ///< that it takes to see all of the job's GPUs
};

/// All that gpuseat knows of one scheduler. The defaults are those of a machine without one.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual Conventions facts() const { return {}; }
  [[nodiscard]] virtual Remedies advice() const { return {}; }
  /// Whether its commands are at hand.
  [[nodiscard]] virtual bool is_installed(const Environment& env) const;
  [[nodiscard]] virtual std::optional<Job> job_in(const Environment& /*env*/) const { return {}; }
  [[nodiscard]] virtual std::optional<double> seconds_left(const Environment& /*env*/,
                                                           const Job& /*job*/) const {
    return {};
  }

  /// The host of each of the job's slots, in order. None when no list is at hand.
  [[nodiscard]] virtual Strings slot_hosts(const Surroundings& /*around*/) const { return {}; }
  /// How many nodes the job has; 0 if that is not known.
  [[nodiscard]] virtual int node_count(const Surroundings& around) const;
  /// How many tasks the scheduler's own launcher started on this node.
  [[nodiscard]] virtual std::optional<int> tasks_here(const Surroundings& /*around*/) const { return {}; }
  /// Whether this process descends from an interactive shell, which only looks like a task.
  [[nodiscard]] virtual bool in_shell(const Surroundings& /*around*/) const { return false; }

  /// How many CPUs the job has here. `copied` says that the variables may be the first node's.
  [[nodiscard]] virtual std::optional<int> cpu_count(const Surroundings& /*around*/, bool /*copied*/) const {
    return {};
  }
  /// Which they are, where the scheduler lists them.
  [[nodiscard]] virtual IdSet listed_cpus(const Surroundings& /*around*/) const { return {}; }
  /// Whether that count is all of them, and not only a lower bound.
  [[nodiscard]] virtual bool counts_all_cpus() const { return true; }
  /// Whether a launcher's own affinity is the job's cores, even where it is the whole node.
  [[nodiscard]] virtual bool confines_launcher() const { return false; }
  /// The most CPUs that the job has on any node.
  [[nodiscard]] virtual std::optional<int> most_cpus(const Environment& /*env*/) const { return {}; }
  /// Each task's CPUs, if the scheduler bound the tasks of this launch. Empty if it does not list them.
  [[nodiscard]] virtual std::optional<std::vector<IdSet>> bindings(const Environment& /*env*/) const {
    return {};
  }
  /// Whether OMP_NUM_THREADS is the scheduler's own doing.
  [[nodiscard]] virtual bool set_the_threads(const Environment& /*env*/) const { return false; }

  /// Nothing where the variables hold only a mask.
  [[nodiscard]] virtual std::optional<GpuGrant> gpu_grant(const Environment& /*env*/, Start /*start*/) const {
    return {};
  }
  /// The job's GPUs here in the host's numbers, by a record other than its variables. It may be slow to get.
  [[nodiscard]] virtual IdSet listed_gpus(const Surroundings& /*around*/) const { return {}; }
  /// For a job on a node of so many `cards`; nothing if the scheduler does not count them. It may be slow.
  [[nodiscard]] virtual std::optional<GpuCount> gpu_count(const Surroundings& /*around*/,
                                                          int /*cards*/) const {
    return {};
  }
  /// Whether the scheduler itself brought the first node's mask here, and has no other for this node.
  [[nodiscard]] virtual bool copied_the_mask(const Surroundings& /*around*/) const { return false; }
  /// The variables that the job was given on this host, before a launcher overwrote them.
  [[nodiscard]] virtual Environment host_variables(const Surroundings& /*around*/) const { return {}; }
  /// For one of `tasks` here that sees `own` of the node's `cards`; nothing if all tasks see the same.
  [[nodiscard]] virtual std::optional<Handout> handout(const Surroundings& /*around*/, int /*tasks*/,
                                                       int /*own*/, int /*cards*/) const {
    return {};
  }
  /// The GPUs of an MPS daemon that the scheduler started for the job.
  [[nodiscard]] virtual std::optional<std::string> mps_mask(const Environment& /*env*/) const { return {}; }

  /// Calls that start a command, once appended, on every node. With `all_gpus` the copies must see all of the
  /// job's GPUs between them, which can take several on a node.
  [[nodiscard]] virtual std::vector<os::Helper> on_every_node(const Surroundings& around,
                                                              bool all_gpus) const;
  /// Throws unless the job runs, and the scheduler has a way into it.
  [[nodiscard]] virtual Visit visit(const std::string& job, Environment env) const;

  /// Fills in what each site spells in its own way, as far as the scheduler tells it.
  virtual void adapt(JobRequest& /*request*/, const Environment& /*env*/) const {}
  /// Without their prefix. Throws for text that the scheduler cannot be given as it is.
  [[nodiscard]] virtual Strings directives(const JobRequest& /*request*/) const { return {}; }
  /// Whether a directive is a request for GPUs, of which a job may have only one.
  [[nodiscard]] virtual bool asks_for_gpus(const std::string& /*directive*/) const { return false; }
  /// The job's id, if this line of the submit command's output gives it.
  [[nodiscard]] virtual std::string submitted_id(const std::string& line) const;
};

const Backend& backend(Scheduler scheduler);

/// Every scheduler, in the order in which their variables count.
inline constexpr std::array kSchedulers{Scheduler::kFlux, Scheduler::kSlurm,      Scheduler::kPbs,
                                        Scheduler::kLsf,  Scheduler::kGridEngine, Scheduler::kHtCondor};

/// By the scheduler that is installed.
Visit visit_job(const std::string& job, const Environment& env);

// What the schedulers' own files share.
const Backend& slurm_backend();
const Backend& pbs_backend();
const Backend& lsf_backend();
const Backend& flux_backend();
const Backend& grid_engine_backend();
const Backend& htcondor_backend();

inline constexpr int kMostSlots = 4000000;

/// What a scheduler's command prints; empty if it fails.
std::string answer_of(const Strings& command, const Environment& env);
/// From [DAYS-][[HOURS:]MINUTES:]SECONDS.
std::optional<double> clock_seconds(const std::string& text);
/// How many of the slots are on this host.
int slots_here(const Strings& slot_hosts, std::string_view host);
/// Each host once, with the position of its first slot. Throws if there is none.
std::vector<std::pair<std::string, int>> distinct_hosts(const Strings& slot_hosts);
/// A value for qsub or bsub, which know quotes but no escapes, and may hand it on to a shell.
std::string plain_value(const std::string& text, std::string_view option,
                        std::string_view refused = "\"'\\$`");

}  // namespace gpuseat::scheduler
