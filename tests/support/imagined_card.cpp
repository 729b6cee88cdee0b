#include "support/imagined_card.h"

#include <random>

#include "search/line.h"

namespace gpuseat::test {
namespace {

using search::kStepSeconds;

class CardReplay {
 public:
  CardReplay(const ImaginedBatch& batch, std::optional<int> by_hand)
      : batch_(batch),
        by_hand_(by_hand),
        pilot_(std::min({batch.is_container ? 8 : 16, batch.most, batch.tasks}), !batch.is_container),
        sizes_(batch.seed),
        noise_(batch.seed) {}

  Replay run(double most_seconds) {
    while ((length(result_.work) < batch_.tasks || !tasks_.empty()) && now_ < most_seconds) {
      start_tasks();
      now_ += kStepSeconds;
      open_card();
      advance();
      if (!by_hand_) take_turns();
      check_finding();
    }
    result_.seconds = now_;
    result_.finding = pilot_.finding();
    return result_;
  }

 private:
  struct Task {
    long mark;
    double started;
    double work;
    double launches_per_work;
    double launches = 0;
    double opened = 0;
    double before_work = 0;
    std::optional<double> done_at = {};
    double held_seconds = 0;
    std::optional<double> held_since = {};
  };

  [[nodiscard]] search::Supply supply() const {
    return {length(tasks_), (now_ < batch_.only_one_until ? 1 : batch_.tasks) - length(result_.work),
            batch_.most};
  }

  void start_tasks() {
    while (supply().waiting > 0 && length(tasks_) < by_hand_.value_or(pilot_.to_start(supply(), now_))) {
      const double size = 1 + batch_.spread * std::uniform_real_distribution(-1.0, 1.0)(sizes_);
      const double density =
          batch_.are_unlike ? std::exp(std::uniform_real_distribution(6.0, 11.0)(sizes_)) : 1e4;
      tasks_.emplace(length(result_.work),
                     Task{pilot_.task_started(now_), now_, batch_.seconds_alone * size, density});
      result_.work.push_back(0);
    }
    result_.most_started = std::max(result_.most_started, length(tasks_));
  }

  [[nodiscard]] bool has_come(const Task& task) const { return now_ > task.started + batch_.start_up; }
  [[nodiscard]] bool is_ready(const Task& task) const {
    return has_come(task) && task.opened >= batch_.opening;
  }

  void open_card() {
    std::vector<Task*> opening;
    for (auto& [number, task] : tasks_) {
      if (is_ready(task)) continue;
      task.before_work = now_ - task.started;
      if (has_come(task) && !holds(in_line_, number)) opening.push_back(&task);
    }
    for (Task* task : opening) {
      task->opened += kStepSeconds / length(opening);
      if (batch_.tries_the_card) task->launches = std::floor(3 * task->opened / batch_.opening) * 10;
    }
  }

  void advance() {
    const auto count = static_cast<int>(std::ranges::count_if(tasks_, [&](const auto& entry) {
      return is_ready(entry.second) && !entry.second.done_at && !entry.second.held_since;
    }));
    const Curve& curve = batch_.later_curve && now_ >= batch_.change_at ? batch_.later_curve : batch_.curve;
    const double each = count == 0 ? 0 : kStepSeconds * curve(count, 100) / count;
    Ints ended;
    for (auto& [number, task] : tasks_) {
      if (task.done_at) {
        if (now_ >= *task.done_at + batch_.closing) ended.push_back(number);
      } else if (task.held_since) {
        task.held_seconds += kStepSeconds;
        result_.longest_wait = std::max(result_.longest_wait, now_ - *task.held_since);
      } else if (is_ready(task)) {
        task.launches += each * task.launches_per_work * std::max(1 + batch_.noise * normal_(noise_), 0.0);
        if ((result_.work[number] += each) >= task.work) task.done_at = now_;
      }
    }
    for (const int number : ended) {
      const Task task = tasks_.extract(number).mapped();
      if (by_hand_) continue;
      pilot_.task_ended(task.mark, now_ - task.started - task.held_seconds,
                        batch_.load_library ? std::optional(task.before_work) : std::nullopt, supply(), now_);
    }
  }

  void take_turns() {
    search::TaskReadings readings;
    for (const auto& [number, task] : tasks_) {
      if (batch_.load_library)
        readings.push_back({number, static_cast<std::uint64_t>(task.launches), task.held_seconds, 0,
                            is_ready(task), (has_come(task) && !is_ready(task)) || task.done_at});
    }
    in_line_ = pilot_.mostly_starting() ? Ints() : search::behind_in_line(readings);
    const Ints& held = pilot_.step(readings, supply(), now_);
    for (auto& [number, task] : tasks_)
      task.held_since = is_ready(task) && holds(held, number) ? std::optional(task.held_since.value_or(now_))
                                                              : std::nullopt;
  }

  void check_finding() {
    const auto& finding = pilot_.finding();
    if (!finding) return;
    for (const auto& [count, part] : finding->curve) {
      const double truth = batch_.curve(count, 100) / batch_.curve(finding->count, 100);
      result_.worst_error = std::max(result_.worst_error, std::abs(std::log(part / truth)));
    }
  }

  const ImaginedBatch& batch_;
  std::optional<int> by_hand_;
  search::Autopilot pilot_;
  std::mt19937 sizes_;
  std::mt19937 noise_;
  std::normal_distribution<> normal_;
  std::map<int, Task> tasks_;
  Ints in_line_;
  double now_ = 0;
  Replay result_;
};

}  // namespace

Curve measured(const Points& points, const std::map<int, Points>& by_share) {
  return [=](int count, int share) {
    std::pair<int, double> lower{0, 0};
    for (const auto& upper : by_share.contains(share) ? by_share.at(share) : points) {
      if (upper.first >= count) {
        const double part = 1.0 * (count - lower.first) / (upper.first - lower.first);
        return std::lerp(lower.second, upper.second, part) / points.front().second;
      }
      lower = upper;
    }
    return lower.second / points.front().second;
  };
}

double peak_of(const Curve& curve, int share) {
  double peak = 0;
  for (int count = 1; count <= 32; ++count) peak = std::max(peak, curve(count, share));
  return peak;
}

const std::vector<std::pair<std::string, Curve>>& recorded_curves() {
  static const std::vector<std::pair<std::string, Curve>> curves{
      {"small n-body", measured({{1, 8752}, {4, 34776}, {8, 60260}, {10, 62348}, {12, 32730}, {16, 22759}},
                                {{25, {{8, 56692}, {12, 74525}, {16, 81996}, {24, 80712}, {32, 75718}}},
                                 {13, {{12, 69290}, {16, 79582}, {24, 91179}, {32, 94140}}}})},
      // In percent of the FP32 counter.
      {"yielding n-body",
       measured(
           {{1, 7}, {4, 27.21}, {8, 47.26}, {10, 51.46}, {12, 51.43}, {14, 44.6}, {16, 21.31}, {32, 13.35}})},
      {"large n-body", measured({{1, 312}, {4, 378}, {12, 383}})},
      {"Jacobi", measured({{1, 8993}, {2, 15385}, {3, 16297}, {4, 16076}, {8, 12049}, {12, 11056}})},
      {"memory", measured({{1, 6396}, {2, 10635}, {4, 13824}, {8, 15006}, {16, 14797}})},
      {"FP64", measured({{1, 9727}, {4, 38832}, {8, 69620}, {12, 79765}, {16, 86323}, {32, 89931}})},
      {"training", measured({{1, 80}, {4, 330}, {6, 500}, {8, 660}, {12, 830}, {16, 910}, {20, 910}})},
      {"unlike models",
       measured({{1, 1}, {2, 1.95}, {4, 3.71}, {8, 5.82}, {12, 6.1}, {16, 5.35}, {20, 5.18}})},
      // The point for 4 is by the counter.
      {"GROMACS", measured({{1, 10013}, {4, 17000}, {8, 18092}, {16, 18409}})},
      {"DHFR",
       measured({{1, 1787}, {4, 3445}, {8, 3860}, {16, 4286}},
                {{25, {{1, 1121}, {8, 4648}, {16, 5117}, {24, 5389}}}, {13, {{16, 4719}, {32, 5130}}}})}};
  return curves;
}

Replay replay(const ImaginedBatch& batch, std::optional<int> by_hand, double most_seconds) {
  return CardReplay(batch, by_hand).run(most_seconds);
}

double best_by_hand(const ImaginedBatch& batch) {
  double best = HUGE_VAL;
  for (const int count : {1, 2, 3, 4, 6, 8, 10, 12, 16, 20, 24, 32}) {
    if (count <= batch.most) best = std::min(best, replay(batch, count).seconds);
  }
  return best;
}

}  // namespace gpuseat::test
