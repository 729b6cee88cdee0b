#pragma once

#include "config/settings.h"

namespace gpuseat::batch {

struct BatchOptions {
  std::optional<int> slots;
  std::optional<int> per_gpu;
  bool automatic = false;  ///< asked for, even over a profile
  std::optional<std::int64_t> task_mib;
  int retries = 0;
  std::optional<double> timeout_seconds;
  std::optional<double> time_limit_seconds;
  bool halt = false;
  bool tag = false;
  std::string workdir;
};

config::OptionSpecs batch_options();
BatchOptions read_batch_options(const config::Settings& settings);

}  // namespace gpuseat::batch
