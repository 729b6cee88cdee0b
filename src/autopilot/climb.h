#pragma once

#include <map>
#include <optional>

#include "autopilot/score.h"
#include "base/lists.h"

namespace gpuseat::autopilot {

/// Finds the number of processes that gets the most done on a card, in few measurements: outwards from the
/// first number while that pays, and then between the steps. It measures nothing itself.
class Climb {
 public:
  struct Style {
    double growth = 2;
    bool fewer_first = true;
    int cores = 0;  ///< a step ends here if it can, since more processes than cores behave differently
  };

  Climb(int first, Style style) : first_(first), style_(style) {}

  /// Takes the place of an earlier score for that number.
  void record(int count, Score score);
  /// The number to measure now, if any up to `most` is worth it.
  [[nodiscard]] std::optional<int> next(int most) const;
  /// A number above all measured ones, if the last step up has paid. The best must have a score.
  [[nodiscard]] std::optional<int> step_up(int most) const;
  /// Whether a number on that side of the best has already done no better.
  [[nodiscard]] bool is_unpromising(int count) const {
    return count != best() && (count < best() ? below(best()) : above(best())) != 0;
  }
  /// It changes only for a clear gain.
  [[nodiscard]] int best() const { return leaders().back(); }
  [[nodiscard]] const std::map<int, Score>& scores() const { return scores_; }

 private:
  [[nodiscard]] Ints leaders() const;
  [[nodiscard]] std::optional<int> step_down() const;
  [[nodiscard]] std::optional<int> step_between(int lower, int upper, int most) const;
  [[nodiscard]] double on_line(int one, int other, int count) const;
  /// The nearest measured number on that side, or 0.
  [[nodiscard]] int below(int count) const;
  [[nodiscard]] int above(int count) const;

  int first_;
  Style style_;
  std::map<int, Score> scores_;
  Ints order_;  ///< of all measurements
};

}  // namespace gpuseat::autopilot
