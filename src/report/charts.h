#pragma once

#include <optional>
#include <vector>

#include "base/text.h"
#include "monitor/task_lanes.h"

/// Values over time, as SVG.
namespace gpuseat::report {

struct Series {
  std::string name;
  std::vector<std::optional<double>> values;  ///< for equal parts of the time; what is unknown leaves a gap
};

struct Chart {
  std::string title;
  std::vector<Series> series;
  double seconds = 0;       ///< that the series cover
  double axis_seconds = 0;  ///< no less, so that two charts can have one scale
  double top = 0;           ///< the vertical axis reaches at least this
  double idle_at_start = 0;
  double idle_at_end = 0;

  /// The highest value; nothing if none is known.
  [[nodiscard]] std::optional<double> highest() const;
};

std::string line_chart(const Chart& chart);
/// A band for each series, darker towards 100.
std::string heat_map(const Chart& chart);
/// A bar for each attempt, on an axis of this many seconds.
std::string task_chart(const monitor::TaskLanes& tasks, double seconds, bool with_hosts);

}  // namespace gpuseat::report
