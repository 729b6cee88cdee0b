#pragma once

#include "rank/job.h"
#include "script/site.h"

namespace gpuseat::script {

using rank::Scheduler;

/// A job to ask for, within the site's limits. No text in it but the command has a control character.
struct JobSpec {
  Scheduler scheduler = Scheduler::kSlurm;
  int nodes = 1;
  int ranks_per_node = 1;
  int gpus_per_node = 1;
  int cores_per_rank = 1;
  int seconds = 0;
  std::string name;
  std::string queue;
  std::string account;
  std::string output;
  std::optional<std::string> gpu_request;  ///< the site's; empty where GPUs come without asking
  Strings directives;
  Strings forbidden;  ///< options that the site allows in no directive
  std::string module_command;
  Strings modules;
  std::string launcher;
  Strings run_flags;
  Strings command;

  [[nodiscard]] int ranks() const { return nodes * ranks_per_node; }
};

/// The options of `gpuseat script`, besides the seating ones.
config::OptionSpecs script_options();

/// Throws for a request that is malformed or breaks a limit of its queue.
JobSpec make_request(config::Settings settings, const Site& site, const Environment& env,
                     const Strings& command);

/// "24:00:00".
std::string clock_time(int seconds);

}  // namespace gpuseat::script
