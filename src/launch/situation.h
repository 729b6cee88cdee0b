#pragma once

#include "placement/plan.h"
#include "rank/job_gpus.h"

/// The node as this process finds it, for commands that look at it and seat nobody.
namespace gpuseat::launch {

struct Situation {
  Options options;
  rank::Surroundings around;
  rank::Job job;
  rank::Identity who;
  std::string identity_problem;  ///< why the launcher's variables cannot be used, if so
  Node node;

  [[nodiscard]] rank::Caller caller() const { return {around, job, who, options}; }
};

/// Takes in its stride whatever would make a run fail, but for a topology that cannot be read.
Situation look_at_node(const Options& options, const Environment& env);

/// In a job its GPUs, elsewhere all that may be opened, narrowed by the options; and why there is none, if
/// so.
std::pair<Ints, std::string> gpus_to_watch(const Situation& here);

}  // namespace gpuseat::launch
