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
  int seconds = 0;
  std::string name;
  std::string queue;
  std::string account;
  std::string output;
  std::optional<std::string> gpu_request;    ///< the site's; empty where GPUs come without asking
  std::optional<std::string> queue_request;  ///< the site's, in place of the usual one
  Strings directives;                        ///< further ones, as the scheduler spells them
  Strings forbidden;                         ///< options that the site allows in no directive

  int array = 0;          ///< so many jobs of the same script; 0 for a plain job
  bool warns = false;     ///< by SIGURG before its end, where the scheduler can
  bool requeues = false;  ///< its script may run Facts::requeue

  [[nodiscard]] int warning_seconds() const { return std::clamp(seconds / 20, 1, 300); }
  [[nodiscard]] int ranks() const { return nodes * ranks_per_node; }
};

/// The script's lines for the scheduler, each with its #SBATCH, #PBS, #BSUB or #flux:.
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
