#include "support/imagined_card.h"

#include <random>

#include "placement/shares.h"

namespace gpuseat::test {
namespace {

using autopilot::Setting;

constexpr double kStep = 0.05;
constexpr int kStepsPerReading = 5;
constexpr int kWorkingMib = 542;

class CardReplay {
 public:
  CardReplay(const ImaginedBatch& batch, std::optional<Setting> by_hand)
      : batch_(batch),
        by_hand_(by_hand),
        pilot_({{std::min({8, batch.most, batch.tasks}),
                 batch.shares.empty() ? 100 : placement::usual_share(batch.shares, 8)},
                batch.cores,
                batch.shares,
                true}),
        sizes_(batch.seed),
        noise_(batch.seed) {}

  Replay run() {
    for (int step = 1; started_ < batch_.tasks || !tasks_.empty(); ++step) {
      start_tasks();
      now_ += kStep;
      advance();
      set_tasks_up();
      if (!by_hand_ && step % kStepsPerReading == 0) read_card();
      if (now_ > 1e5) throw std::logic_error("the batch hangs");
    }
    result_.seconds = now_;
    return result_;
  }

 private:
  /// A part of a task's set-up, with the memory that the driver shows meanwhile.
  struct Stage {
    double seconds;
    int mib;
    bool is_in_driver = false;
  };

  struct Task {
    long mark;
    int share;
    bool one_connection;
    std::deque<Stage> stages;  ///< that are still to come
    double work;

    [[nodiscard]] bool is_in_driver() const { return !stages.empty() && stages.front().is_in_driver; }
    [[nodiscard]] int mib() const { return stages.empty() ? kWorkingMib : stages.front().mib; }
  };

  [[nodiscard]] std::deque<Stage> stages_for(const Setting& setting) const {
    const Stage context{setting.one_connection ? batch_.quick_context : batch_.context, 14, true};
    std::deque<Stage> stages{{batch_.start_up, 0}, context};
    if (batch_.makes_two_contexts) stages.insert(stages.end(), {{context.seconds / 2, 432, true}, context});
    for (int part = 0; part < 5 && !has_compiled_; ++part)
      stages.push_back({batch_.compiling / 5, 520 + 2 * part});
    stages.push_back({batch_.warm_up, kWorkingMib});
    std::erase_if(stages, [](const Stage& stage) { return stage.seconds == 0; });
    return stages;
  }

  [[nodiscard]] autopilot::Outlook outlook() const {
    return {now_, pauser_.census(0, now_, pilot_.warm_up()), batch_.most, batch_.tasks - started_};
  }

  void start_tasks() {
    const Setting setting = by_hand_.value_or(pilot_.setting());
    while (started_ < batch_.tasks && length(tasks_) < setting.count) {
      const double size = 1 + batch_.spread * std::uniform_real_distribution(-1.0, 1.0)(sizes_);
      const double seconds = started_ < batch_.empty_tasks ? 0 : batch_.seconds_alone;
      tasks_.emplace(++started_, Task{pilot_.task_started(now_), setting.share, setting.one_connection,
                                      stages_for(setting), seconds * size});
      result_.with_one_connection += setting.one_connection ? 1 : 0;
      pauser_.add(started_, 0, false, now_);
    }
    result_.most_started = std::max(result_.most_started, length(tasks_));
  }

  /// Tasks in the driver hold each other up, and are ready together. The others share the cores.
  void set_tasks_up() {
    double in_driver = 0;
    double awake = 0;
    for (const auto& [number, task] : tasks_) {
      in_driver += task.is_in_driver() ? 1 : 0;
      awake += task.is_in_driver() ? 0 : 1;
    }
    for (auto& [number, task] : tasks_) {
      if (task.stages.empty()) continue;
      const double slowdown = task.is_in_driver() ? in_driver : std::max(awake / batch_.cores, 1.0);
      if ((task.stages.front().seconds -= kStep / slowdown) < 1e-9) task.stages.pop_front();
    }
  }

  void advance() {
    const auto works = [&](const Task& task) { return task.stages.empty() && task.work > 0; };
    const auto count = static_cast<int>(
        std::ranges::count_if(tasks_, [&](const auto& entry) { return works(entry.second); }));
    has_compiled_ = has_compiled_ || count > 0;
    const Curve& curve = batch_.later_curve && now_ >= batch_.change_at ? batch_.later_curve : batch_.curve;
    Ints ended;
    int share = 0;
    double speed = 0;
    double shown = 0;
    for (auto& [number, task] : tasks_) {
      if (!works(task)) continue;
      const double part = kStep / count * (task.one_connection ? batch_.one_connection_speed : 1);
      if (std::exchange(share, task.share) != task.share) {
        speed = curve(count, share);
        shown = batch_.counter ? batch_.counter(count, share) : speed;
      }
      activity_ += part * shown;
      if ((task.work -= part * speed) <= 0 && batch_.ending > 0)
        task.stages = {{batch_.ending, kWorkingMib, true}};
    }
    for (const auto& [number, task] : tasks_) {
      if (task.work <= 0 && task.stages.empty()) ended.push_back(number);
    }
    for (const int number : ended) {
      const auto times = pauser_.times(number, now_);
      pauser_.remove(number);
      const long mark = tasks_.extract(number).mapped().mark;
      if (by_hand_) continue;
      pilot_.task_ended(outlook(), mark, times);
    }
  }

  void read_card() {
    for (const auto& [number, task] : tasks_)
      pauser_.saw(number, task.mib() > 0 ? Ints{number} : Ints(), task.mib(), now_);
    const double mean = std::exchange(activity_, 0) / (kStep * kStepsPerReading);
    const double shown = 5 * mean * std::normal_distribution(1.0, batch_.noise)(noise_);
    pilot_.see(outlook(), batch_.has_counters ? std::optional(autopilot::Activity{shown}) : std::nullopt);
    if (const auto& choice = pilot_.choice()) {
      if (std::exchange(result_.last, choice->setting) != choice->setting) result_.found_at = now_;
      result_.reason = choice->reason;
    }
  }

  const ImaginedBatch& batch_;
  std::optional<Setting> by_hand_;
  autopilot::Autopilot pilot_;
  autopilot::Pauser pauser_;
  std::mt19937 sizes_;
  std::mt19937 noise_;
  std::map<int, Task> tasks_;
  int started_ = 0;
  bool has_compiled_ = false;
  double now_ = 0;
  double activity_ = 0;
  Replay result_{.last = pilot_.setting()};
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
      // The point for 4 is by the counter.
      {"GROMACS", measured({{1, 10013}, {4, 17000}, {8, 18092}, {16, 18409}})},
      {"DHFR",
       measured({{1, 1787}, {4, 3445}, {8, 3860}, {16, 4286}},
                {{25, {{1, 1121}, {8, 4648}, {16, 5117}, {24, 5389}}}, {13, {{16, 4719}, {32, 5130}}}})}};
  return curves;
}

Replay replay(const ImaginedBatch& batch, std::optional<Setting> by_hand) {
  return CardReplay(batch, by_hand).run();
}

double best_by_hand(const ImaginedBatch& batch) {
  double best = HUGE_VAL;
  for (const int share : batch.shares.empty() ? Ints{100} : batch.shares) {
    for (int count = 1; count <= std::min(batch.most, batch.tasks); ++count)
      best = std::min(best, replay(batch, Setting{count, share}).seconds);
  }
  return best;
}

}  // namespace gpuseat::test
