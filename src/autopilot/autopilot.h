#pragma once

#include <string>

#include "autopilot/climb.h"
#include "autopilot/counter_gauge.h"
#include "autopilot/pauser.h"
#include "autopilot/task_gauge.h"
#include "config/options.h"

/// How a batch's tasks should share one card, found while they run. There is no process and no clock in here.
namespace gpuseat::autopilot {

/// The number falls only as tasks end. A task keeps the share and the connections that it started with.
struct Setting {
  int count = 1;
  int share = 100;
  bool one_connection = false;

  bool operator==(const Setting&) const = default;
};

/// What may be tried.
struct Freedom {
  Setting first;
  int cores = 1;
  Ints shares = {};  ///< largest first; none unless it is to choose
  bool one_connection = false;
};

/// The card at one moment.
struct Outlook {
  double now = 0;
  Census census = {};
  int most = 1;     ///< that memory, MPS, the cores and the time limits allow
  int waiting = 0;  ///< its part of the tasks that are yet to start
};

struct Choice {
  Setting setting;
  std::string reason;  ///< in whole sentences
  bool is_at_limit = false;
  bool fewer_did_less = false;
};

/// Climbs by the card's counters, which takes seconds, or else by finished tasks. Then it tries, on finished
/// tasks, whatever only new tasks can show, checks the counters, and watches for a change of load.
class Autopilot {
 public:
  explicit Autopilot(Freedom freedom);

  /// After each reading of the card. `activity` is absent if there are no counters, or others use the card.
  void see(const Outlook& outlook, const std::optional<Activity>& activity);
  /// A mark to hand back when the task has ended.
  long task_started(double now) { return tasks_.task_started(now); }
  void task_ended(const Outlook& outlook, long mark, Pauser::Times times);

  /// For tasks that start now.
  [[nodiscard]] const Setting& setting() const { return setting_; }
  [[nodiscard]] WarmUp warm_up() const;
  [[nodiscard]] bool is_reading_counters() const { return phase_ == Phase::kByCounter; }
  /// Nothing until it has compared two settings.
  [[nodiscard]] const std::optional<Choice>& choice() const { return choice_; }

 private:
  enum class Phase { kByCounter, kByTasks, kSettled, kTrial };

  void follow(const Outlook& outlook);
  void take_activity(Score score);
  void take_rate(Score rate);
  void take_first_task(double seconds);
  void end_one_connection();
  void begin_climb(Phase phase);
  void climb_on();
  void lower_share_for(int count);
  void settle();
  void look_again();
  bool begin_trial();
  void end_trial(Score rate);
  void apply(Setting setting);
  void note_choice();

  [[nodiscard]] bool wants_another_look(const Score& before, const Score& now, double margin) const;
  [[nodiscard]] std::optional<Setting> connection_trial(double task_seconds) const;
  [[nodiscard]] std::optional<Setting> counter_trial() const;
  [[nodiscard]] std::optional<Setting> share_trial() const;
  [[nodiscard]] bool has_waves(double waves, int count) const { return outlook_.waiting >= waves * count; }
  /// Of the time of the tasks that have ended, which must be some.
  [[nodiscard]] double working_part() const { return spent_.working / spent_.awake; }
  [[nodiscard]] int most_to_try() const;
  [[nodiscard]] bool fewer_do_less(double margin = 0.04) const;

  Freedom freedom_;
  Outlook outlook_;
  Phase phase_ = Phase::kByCounter;
  Setting setting_;
  Setting best_;
  Climb climb_;
  CounterGauge counter_{2};
  TaskGauge tasks_;
  std::optional<Choice> choice_;

  bool by_counter_ = true;  ///< of the climb
  enum class Trust { kUnchecked, kConfirmed, kRefuted } trust_ = Trust::kUnchecked;
  std::optional<WarmUp> warm_up_;    ///< of the first tasks
  Pauser::Times spent_;              ///< by the tasks that ended last, which worked once they were warm
  std::optional<Score> first_rate_;  ///< of the best setting, since it has settled
  Score rate_;                       ///< and the latest
  Ints tried_shares_;
  int older_tasks_ = 0;     ///< that still have the share from before it was lowered
  long first_lowered_ = 0;  ///< the mark of the first task after them
  Sample first_seconds_;    ///< of the first wave
  double connection_gain_ = 0;
  bool connections_are_timed_ = false;  ///< both ways, and after the first wave

  int looks_ = 0;
  int settled_most_ = 0;
  double settled_at_ = 0;
  double step_began_ = 0;
  double last_end_ = 0;
};

}  // namespace gpuseat::autopilot
