#pragma once

#include <map>

#include "search/reading.h"

namespace gpuseat::search {

/// Climbs to the number of tasks that gets the most done, by comparing the best so far with fewer and with
/// more. It measures nothing itself, and never ends: a side that has lost is tried again ever more rarely.
class Climb {
 public:
  /// The factors between the best number and the next to try.
  struct Steps {
    double longer;
    double shorter;
  };

  explicit Climb(int first, Steps steps = {1.5, 1.2}) : steps_(steps), best_(first), curve_{{first, {}}} {}

  [[nodiscard]] int best() const { return best_; }
  /// The number to compare with the best now, if one in this range is due.
  [[nodiscard]] std::optional<int> next(int fewest, int most, double now) const;
  void record(int count, Gain gain, double now);

  /// A number above the best that is due, since fewer have done clearly less.
  [[nodiscard]] std::optional<int> more_may_pay(double now) const;
  /// Whether both its neighbours in this range have lost.
  [[nodiscard]] bool is_settled(int fewest, int most) const;
  /// How often the comparison at hand has been too noisy to decide.
  [[nodiscard]] int undecided() const { return std::max(fewer_.repeats, more_.repeats); }
  [[nodiscard]] bool has_compared() const { return curve_.size() > 1; }
  /// The throughput with each number that was measured well, over that with the best.
  [[nodiscard]] std::map<int, double> curve() const;

 private:
  struct Side {
    bool takes_long_step = true;
    int losses = 0;
    double due = 0;
    int count = 0;    ///< that is being compared with the best
    int repeats = 0;  ///< of that comparison, which have not decided it
    Gain gain = {};   ///< from all of them
  };

  [[nodiscard]] int step(bool up) const;
  /// A peak may lie below numbers that all do as well as the best.
  [[nodiscard]] std::optional<int> past_plateau(int fewest) const;
  void move(bool up, double now);

  Steps steps_;
  int best_;
  Side fewer_;
  Side more_;
  int plateau_ = 0;            ///< the number, a long step or more below the best, that has just done as well
  std::map<int, Gain> curve_;  ///< over the best
};

}  // namespace gpuseat::search
