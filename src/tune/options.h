#pragma once

#include "config/settings.h"

namespace gpuseat::tune {

struct TuneOptions {
  double budget_seconds = 600;
  int trials = 10;
  std::optional<int> most_per_gpu;
  bool lower_is_better = false;
  bool mpi = false;
  bool whole_runs = false;
  std::string launcher;
  std::string check;
  std::string workdir;
  Strings inputs;
  Strings writable;
};

config::OptionSpecs tune_options();
TuneOptions read_tune_options(const config::Settings& settings);
Strings launcher_line(const TuneOptions& options, int ranks);

}  // namespace gpuseat::tune
