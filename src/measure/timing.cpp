#include "measure/timing.h"

#include "base/statistics.h"

namespace gpuseat::measure {
namespace {

constexpr std::size_t kPercentiles = 101;

/// `points` are times, each with the number of calls that it stands for.
double quantile(std::vector<std::pair<double, double>> points, double part) {
  std::sort(points.begin(), points.end());
  double left = 0;
  for (const auto& [time, calls] : points) left += calls * part;
  for (const auto& [time, calls] : points) {
    if ((left -= calls) <= 0) return time;
  }
  return points.back().first;
}

double number(const std::string& text) { return to_double(text).value_or(0); }

}  // namespace

Timers::Timers(const launch::Launch& launch, const Setup& setup) : threads_(setup.threads) {
  const Plan& plan = launch.plan;
  for (int rank = 0; rank < length(plan.seats); ++rank) {
    probes_.emplace_back(launch, rank,
                         Strings{setup.program, std::to_string(threads_),
                                 setup.main_thread_chooses ? "main" : "own", std::to_string(setup.bytes)});
  }
  for (int rank = 0; rank < length(plan.seats); ++rank) {
    for (int thread = 0; thread < threads_; ++thread) {
      const Strings ready = probes_[rank].answer("ready", 3);
      const Ints& own = plan.seats[rank].gpus;
      const int meant = own[thread % own.size()];
      workers_.push_back(
          {ready[0], gpu_named(plan.node, {meant}, ready[0]), meant, ready[1] == "1", number(ready[2])});
    }
  }
}

Timers::~Timers() {
  for (Probe& probe : probes_) probe.dismiss();
}

Timing Timers::time(std::string_view call, double seconds, const Ints& ranks) {
  for (const int rank : ranks) probes_[rank].order(sformat("{} {}", call, seconds));
  Timing timing;
  std::vector<double> firsts;
  std::vector<std::pair<double, double>> points;
  for (const int rank : ranks) {
    for (int thread = 0; thread < threads_; ++thread) {
      const Strings done = probes_[rank].answer("done", 3 + kPercentiles);
      firsts.push_back(number(done[0]));
      timing.calls_per_second += number(done[1]) / number(done[2]);
      for (std::size_t i = 3; i < done.size(); ++i) points.emplace_back(number(done[i]), number(done[1]));
    }
  }
  return {median(firsts), quantile(points, 0.1), quantile(points, 0.5), quantile(points, 0.9),
          timing.calls_per_second};
}

}  // namespace gpuseat::measure
