#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace gpuseat {

/// The mean and spread of numbers that come one by one.
class Sample {
 public:
  void add(double value) {
    const double step = value - mean_;
    mean_ += step / ++count_;
    squares_ += step * (value - mean_);
  }

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] double mean() const { return mean_; }
  [[nodiscard]] double deviation() const { return count_ < 2 ? 0 : std::sqrt(squares_ / (count_ - 1)); }
  /// The standard error of the mean, as a part of it.
  [[nodiscard]] double relative_error() const {
    return count_ < 2 || mean_ == 0 ? 0 : deviation() / std::sqrt(count_) / mean_;
  }

 private:
  int count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values.at((values.size() - 1) / 2) + values.at(values.size() / 2)) / 2;
}

}  // namespace gpuseat
