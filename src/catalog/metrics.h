#pragma once

#include <memory>

#include "base/text.h"

namespace gpuseat::catalog {

class Regex;

/// A program's own figure of speed, as found in what it wrote.
class Metric {
 public:
  /// A preset's name or a regular expression, from --metric. Throws for one that is neither.
  explicit Metric(std::string name);

  /// The median of the later half of the figures in a text, which leaves the warm-up out.
  [[nodiscard]] std::optional<double> find(std::string_view text) const;
  /// A run's result: as find() for a preset, and else the last figure, whatever its sign.
  [[nodiscard]] std::optional<double> result(std::string_view text) const;
  /// Whether the last figure is nan, infinite or no number. Those two then give nothing, not an earlier one.
  [[nodiscard]] bool ends_badly(std::string_view text) const;
  [[nodiscard]] const std::string& unit() const { return unit_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  /// In order, with NaN for one that is no number.
  [[nodiscard]] std::vector<double> figures_in(std::string_view text) const;

  std::string name_;
  std::string unit_ = "figure";
  bool is_preset_ = false;
  std::string_view column_;
  std::string_view above_;
  std::shared_ptr<const Regex> regex_;
};

}  // namespace gpuseat::catalog
