#pragma once

#include "autopilot/climb.h"
#include "autopilot/counter_gauge.h"
#include "autopilot/pauser.h"

/// Judging copies of a long run by the cards' counters. There is no process and no clock in here.
namespace gpuseat::tune {

/// The copies on one card, and the mean activity of all cards if each has as many working.
struct Glance {
  double now = 0;
  autopilot::Census census = {};
  std::optional<autopilot::Activity> activity = {};
};

/// Watches the first copy, and says when it has turned out to be a long run that the counters can judge.
class SoloWatch {
 public:
  bool has_seen_enough(const Glance& glance);

  /// These hold once it has.
  [[nodiscard]] double score() const { return phases_.back().last.value; }
  [[nodiscard]] const autopilot::WarmUp& warm_up() const { return phases_.back().warm_up; }
  [[nodiscard]] const autopilot::CounterGauge& gauge() const { return gauge_; }

 private:
  /// Scores in a row that agree.
  struct Phase {
    autopilot::WarmUp warm_up;  ///< until it began
    autopilot::Score last = {};
    int scores = 0;
  };

  Phase& phase_of(const autopilot::Score& score, const Glance& glance);

  autopilot::CounterGauge gauge_{4};
  std::vector<Phase> phases_;
  std::vector<double> spreads_;
};

/// Measures copies that have all been started. With `sweeps` it then finds their best number, by pausing
/// some.
class Sweep {
 public:
  Sweep(const SoloWatch& solo, int copies, int cores, bool sweeps);

  /// How many are to work now; nothing once it is done.
  std::optional<int> see(const Glance& glance);

  /// In the order of the measurements.
  [[nodiscard]] const std::vector<std::pair<int, double>>& scores() const { return scores_; }
  /// The fewest copies that do about as well as any. Needs a score.
  [[nodiscard]] std::pair<int, autopilot::Score> best() const;

 private:
  [[nodiscard]] std::optional<int> next() const;

  int copies_;
  double solo_;
  autopilot::WarmUp warm_up_;
  autopilot::CounterGauge gauge_;
  Ints ladder_;  ///< what is left of it, the next one last
  autopilot::Climb climb_;
  bool sweeps_;
  int count_ = copies_;
  std::optional<autopilot::Score> of_all_;
  std::vector<std::pair<int, double>> scores_;
  double step_began_ = 0;
};

}  // namespace gpuseat::tune
