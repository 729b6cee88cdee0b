#pragma once

#include "base/environment.h"
#include "catalog/metrics.h"
#include "launch/say.h"
#include "placement/plan.h"
#include "tune/options.h"
#include "tune/search.h"

namespace gpuseat::tune {

struct Tuning {
  Strings command;
  Options seating;
  Strings seating_flags;  ///< for the ranks of an MPI job, without those that are searched
  TuneOptions options;
  std::optional<catalog::Metric> metric;
};

struct TuneResult {
  Search search;
  std::string unit;
  bool lower_is_better = false;  ///< then a score is one over the figure
  std::string gpu_model;         ///< empty without a GPU
  int cards = 1;
  double seconds = 0;
  int signal = 0;  ///< that cut it short

  [[nodiscard]] double figure(const TrialFinding& finding) const {
    return lower_is_better ? 1 / finding.scores.mean() : finding.scores.mean();
  }
  [[nodiscard]] double gain(const TrialFinding& finding) const {
    return finding.scores.mean() / search.findings().front().scores.mean();
  }
  /// The standard error of a figure, as a part of it.
  [[nodiscard]] std::optional<double> uncertainty(const TrialFinding& finding) const;
};

/// "8 processes, MPS, share 25".
std::string describe(const Candidate& choice);
/// The flags of `run` and `batch` that give a choice, besides the number of processes.
Strings sharing_flags(const Candidate& choice);
Options with_choice(Options options, const Candidate& choice);

/// Runs the trials. Throws unless one process alone could be measured.
TuneResult tune(const Tuning& request, const Environment& env, const launch::Say& say);

}  // namespace gpuseat::tune
