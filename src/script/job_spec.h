#pragma once

#include "scheduler/submission.h"
#include "script/site.h"

namespace gpuseat::script {

using scheduler::Scheduler;

/// A job to ask for, within the site's limits, and what its script does.
struct JobSpec : scheduler::JobRequest {
  std::string module_command;
  Strings modules;
  Strings setup;  ///< the site's own shell lines
  std::string launcher;
  std::string launcher_flags;
  Strings run_flags;
  Strings command;
  Strings notes;            ///< on choices that the user may not expect
  bool runs_batch = false;  ///< `command` is then what follows `gpuseat batch`
};

/// The options of `gpuseat script`, besides the seating ones.
config::OptionSpecs script_options();

/// Throws for a request that is malformed or breaks a limit of its queue. `batch` has the options of a
/// command that is `gpuseat batch`.
JobSpec make_request(config::Settings settings, const Site& site, const Environment& env,
                     const Strings& command, const std::optional<config::Settings>& batch);

}  // namespace gpuseat::script
