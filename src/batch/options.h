#pragma once

#include "sources/needs.h"

namespace gpuseat::batch {

using sources::Needs;

struct BatchOptions {
  std::optional<int> slots;
  std::optional<int> per_gpu;
  bool automatic = false;  ///< asked for, even over a profile
  std::optional<std::int64_t> task_mib;
  std::optional<int> cores_per_task = {};
  int retries = 0;
  std::optional<double> timeout_seconds;
  std::optional<double> time_limit_seconds;
  bool halt = false;
  bool tag = false;
  std::string workdir = {};
  bool shared_workdir = false;
  Needs needs = {};  ///< of a task that does not say
  std::string launcher = "mpirun -n {ranks}";
  std::uint64_t variables = 0;  ///< a hash of what --env sets, in whatever order
  Strings kept_variables = {};
  Strings rank_flags = {};          ///< for the gpuseat that seats each rank of a task
  std::string rank_variables = {};  ///< its --env, which must not show among its arguments
};

config::OptionSpecs batch_options();
BatchOptions read_batch_options(const config::Settings& settings);

}  // namespace gpuseat::batch
