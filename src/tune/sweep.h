#pragma once

#include "search/trials.h"

/// Judging copies of a long run by their kernel launches, which compare since the copies are alike. There is
/// no process and no clock in here.
namespace gpuseat::tune {

/// Waits until some copies launch at a steady rate.
class SteadyWatch {
 public:
  explicit SteadyWatch(int copies) : copies_(copies) {}

  /// Their launches a second, each time that two windows in a row agree.
  std::optional<double> see(const search::TaskReadings& readings, double now);

 private:
  int copies_;
  search::Turns turns_;
  search::Window window_;
  double last_step_ = 0;
  std::optional<double> last_rate_;
};

/// Measures copies that have all been started. With `sweeps` it then finds their best number, by holding
/// some.
class Sweep {
 public:
  Sweep(int copies, bool sweeps) : copies_(copies), sweeps_(sweeps), steady_(copies), climb_(copies) {}

  /// The copies to hold; nothing once it is done.
  std::optional<Ints> see(const search::TaskReadings& readings, double now);

  /// Launches a second, by the number at work.
  [[nodiscard]] const std::map<int, Sample>& scores() const { return scores_; }
  /// The fewest copies that do about as well as any. Needs a score.
  [[nodiscard]] int best() const;

 private:
  int copies_;
  bool sweeps_;
  SteadyWatch steady_;
  std::optional<double> began_;  ///< once they were steady
  search::Trials trials_;
  search::Climb climb_;
  bool is_on_ladder_ = true;
  std::map<int, Sample> scores_;
};

}  // namespace gpuseat::tune
