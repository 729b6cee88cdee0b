#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/lists.h"
#include "base/statistics.h"
#include "config/options.h"

namespace gpuseat::tune {

/// One way to share a GPU.
struct Candidate {
  int per_gpu = 1;
  bool mps = false;
  int share = 100;
  std::optional<int> connections = {};
  std::optional<SyncMode> sync = {};

  bool operator==(const Candidate&) const = default;
};

/// What may be tried.
struct Space {
  int most_per_gpu = 1;
  int cores_per_gpu = 1;
  bool with_mps = false;
  bool without_mps = true;
  Ints shares{100};                     ///< largest first
  std::optional<int> connections = {};  ///< as the user set it
  bool vary_connections = false;
  bool yields = false;  ///< where processes outnumber cores, so that more of them can pay
  bool vary_sync = false;
  bool short_tasks = false;  ///< so that making a context is much of their time
  bool ranks = false;        ///< of one job, where two often win, and each needs a core
  int trials = 10;
};

struct TrialFinding {
  Candidate choice;
  Sample scores = {};  ///< higher is better
  std::string rejection = {};
  double first_score = 0;

  [[nodiscard]] bool stands() const { return rejection.empty() && scores.count() > 0; }
};

/// What each setting has scored, and which to start next where each takes whole runs. The number of processes
/// is left to the climb that a batch makes. This adds what a running process cannot change, and repeats
/// wherever noise hides the winner. It runs nothing itself.
class Search {
 public:
  explicit Search(Space space);

  using Filter = std::function<bool(const Candidate&)>;
  /// What to try now, of what is `affordable`. The first is one process alone.
  [[nodiscard]] std::optional<Candidate> next(const Filter& affordable) const;
  void record(const Candidate& choice, double score);
  void reject(const Candidate& choice, const std::string& reason);
  /// For a program that leaves the GPU alone: only numbers differ from now on. Returns the choice with this
  /// one.
  Candidate keep_to_cores(int per_gpu);
  /// Takes this for the best, though noise may have lifted another a little higher.
  void prefer(const Candidate& choice) { preferred_ = choice; }

  /// In the order of their first trials.
  [[nodiscard]] const std::vector<TrialFinding>& findings() const { return findings_; }
  [[nodiscard]] int trials() const { return trials_; }
  /// The highest score, unless one process alone is as good within the noise. Needs that one's trial.
  [[nodiscard]] const TrialFinding& winner() const;
  /// How far one trial strays, as a part of its score. Nothing until a choice has been repeated.
  [[nodiscard]] std::optional<double> noise() const;

 private:
  [[nodiscard]] Candidate usual(int per_gpu) const;
  [[nodiscard]] const TrialFinding* find(const Candidate& choice) const;
  TrialFinding& enter(const Candidate& choice);
  [[nodiscard]] std::vector<const TrialFinding*> ranked() const;
  [[nodiscard]] double margin(const TrialFinding& one, const TrialFinding& other) const;
  [[nodiscard]] std::optional<int> next_count() const;
  [[nodiscard]] std::vector<Candidate> variations(const Candidate& centre) const;
  [[nodiscard]] std::vector<Candidate> explorations() const;
  [[nodiscard]] std::vector<Candidate> repeats() const;

  Space space_;
  std::vector<TrialFinding> findings_;
  std::optional<Candidate> preferred_;
  int trials_ = 0;
};

}  // namespace gpuseat::tune
