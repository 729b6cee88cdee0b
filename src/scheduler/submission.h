#pragma once

#include "scheduler/job.h"

namespace gpuseat::scheduler {

/// What a job asks its scheduler for. No text in it has a control character.
struct JobRequest {
  Scheduler scheduler = Scheduler::kSlurm;
  int nodes = 1;
  int ranks_per_node = 1;
  int gpus_per_node = 1;
  std::string gpu_type;  ///< the scheduler's name for a kind of card; empty for any
  int cores_per_rank = 1;
  std::int64_t host_mib = 0;  ///< the memory of each node; 0 for the scheduler's default
  bool exclusive = false;     ///< no other job may run on its nodes
  /// Nobody asked for that, but the scheduler might not say which GPUs are the job's.
  bool exclusive_for_safety = false;
  int seconds = 0;
  std::string name;
  std::string queue;
  std::string account;
  std::string output;
  std::optional<std::string> gpu_request;    ///< the site's; empty where GPUs come without asking
  std::optional<std::string> queue_request;  ///< the site's, in place of the usual one
  std::string parallel_environment;          ///< Grid Engine's; empty to look for one
  Strings directives;                        ///< further ones, as the scheduler spells them
  Strings forbidden;                         ///< options that the site allows in no directive

  int array = 0;          ///< so many jobs of the same script; 0 for a plain job
  int first_index = 1;    ///< of the array
  int at_once = 0;        ///< how many of the array may run; 0 for all
  bool warns = false;     ///< by SIGURG before its end, where the scheduler can
  bool requeues = false;  ///< its script may run Facts::requeue

  [[nodiscard]] int warning_seconds() const { return std::clamp(seconds / 20, 1, 300); }
  [[nodiscard]] int last_index() const { return first_index + array - 1; }
  /// "%10", as most schedulers write `at_once`.
  [[nodiscard]] std::string throttle() const { return at_once > 0 ? sformat("%{}", at_once) : ""; }
  [[nodiscard]] int cores_per_node() const { return ranks_per_node * cores_per_rank; }
  [[nodiscard]] int ranks() const { return nodes * ranks_per_node; }
};

/// The script's lines for the scheduler, each with its prefix, such as #SBATCH.
/// Throws for text that the scheduler cannot be given as it is, and for an option that the site forbids.
Strings directive_lines(JobRequest request);

/// The scheduler whose submit command is on PATH.
Scheduler installed_scheduler(const Environment& env);

struct Submission {
  std::string id;
  std::string remarks;  ///< whatever else the scheduler said
};

/// Hands the script to the scheduler. Throws, with its words, if it refuses.
Submission submit(Scheduler scheduler, const std::string& script, const Environment& env);

/// "24:00:00".
std::string clock_time(int seconds);

}  // namespace gpuseat::scheduler
