#pragma once

#include "search/turns.h"

namespace gpuseat::search {

/// The launches of a card's tasks over a short time in which a set number of them were awake.
class Window {
 public:
  void add(const std::vector<Turns::Step>& steps, double seconds);

  [[nodiscard]] double seconds() const { return seconds_; }
  [[nodiscard]] double mean_awake() const { return awake_seconds_ / seconds_; }
  /// Of all tasks together, which compares only where they are alike.
  [[nodiscard]] double launches_per_second() const { return launches_ / seconds_; }
  /// Launches for each second awake, of the tasks that worked throughout and made enough of them to tell.
  [[nodiscard]] std::map<int, double> speeds() const;

 private:
  struct Sum {
    double launches = 0;
    double awake_seconds = 0;
    int steps = 0;
  };

  std::map<int, Sum> tasks_;
  int steps_ = 0;
  double seconds_ = 0;
  double awake_seconds_ = 0;
  double launches_ = 0;
};

/// The throughput of `trial` over that of the windows before and after it. Each task is judged against its
/// own speed, so they need not be alike. Nothing if too few were measured in all three.
std::optional<Gain> compare(const Window& before, const Window& trial, const Window& after);

}  // namespace gpuseat::search
