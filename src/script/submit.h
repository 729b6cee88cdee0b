#pragma once

#include "script/request.h"

namespace gpuseat::script {

struct Submission {
  std::string id;
  std::string remarks;  ///< whatever else the scheduler said
};

/// Hands the script to sbatch, qsub or bsub. Throws, with their words, if they refuse it.
Submission submit(Scheduler scheduler, const std::string& script, const Environment& env);

}  // namespace gpuseat::script
