#include "search/launch_gauge.h"

#include "base/statistics.h"

namespace gpuseat::search {
namespace {

constexpr double kFewestLaunches = 8;
/// No comparison is better than this, whatever its tasks agree on.
constexpr double kLeastError = 0.005;

/// Leaves out the quarter that strays most on either side, such as tasks in another phase of their work.
Gain middle_of(std::vector<double> values) {
  std::ranges::sort(values);
  const std::size_t cut = values.size() / 4;
  Sample middle;
  for (const double value : values)
    middle.add(std::clamp(value, values[cut], values[values.size() - 1 - cut]));
  return {middle.mean(), 2 * middle.deviation() / std::sqrt(middle.count())};
}

}  // namespace

void Window::add(const std::vector<Turns::Step>& steps, double seconds) {
  ++steps_;
  seconds_ += seconds;
  for (const Turns::Step& step : steps) {
    Sum& sum = tasks_[step.task];
    sum = {sum.launches + static_cast<double>(step.launches), sum.awake_seconds + step.awake_seconds,
           sum.steps + 1};
    launches_ += static_cast<double>(step.launches);
    awake_seconds_ += step.awake_seconds;
  }
}

std::map<int, double> Window::speeds() const {
  std::map<int, double> speeds;
  for (const auto& [task, sum] : tasks_) {
    if (sum.steps == steps_ && sum.launches >= kFewestLaunches && sum.awake_seconds > 0)
      speeds[task] = sum.launches / sum.awake_seconds;
  }
  return speeds;
}

std::optional<Gain> compare(const Window& before, const Window& trial, const Window& after) {
  const auto first = before.speeds();
  const auto last = after.speeds();
  std::vector<double> gains;
  std::vector<double> drifts;
  for (const auto& [task, speed] : trial.speeds()) {
    if (!first.contains(task) || !last.contains(task)) continue;
    gains.push_back(std::log(speed / std::sqrt(first.at(task) * last.at(task))));
    drifts.push_back(std::log(last.at(task) / first.at(task)));
  }
  if (gains.empty() || 2.0 * length(gains) < std::max(before.mean_awake(), trial.mean_awake()))
    return std::nullopt;
  const Gain each = middle_of(gains);
  const double more_awake =
      std::log(trial.mean_awake() / std::sqrt(before.mean_awake() * after.mean_awake()));
  // What changes for all of them at once does not show in how they differ.
  const double drift = middle_of(drifts).value + std::log(after.mean_awake() / before.mean_awake());
  return Gain{each.value + more_awake, std::hypot(each.error, drift / 2, kLeastError)};
}

}  // namespace gpuseat::search
