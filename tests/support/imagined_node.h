#pragma once

#include <map>
#include <set>

#include "batch/runner.h"

namespace gpuseat::test {

/// Cards with 80 GiB and a core for each slot.
admit::Capacity even_capacity(int cards, int slots_on_each);

/// Cards and processes for a batch's runner, on a clock that jumps from one event to the next. Card N has the
/// daemon "N". A task's line is its seconds (one if it names none), and then any of these words:
///
///     fails     ends with status 1
///     faults    ends with status 1, and faults its daemon's server
///     saves     takes two seconds to end when asked to
///     warned    ends as if by SIGUSR1
///     hears     ends with 0 after a warning from outside
///     skips     says that it ran out of GPU memory unless it is alone, and ends with 0
///     greedy    runs out of GPU memory unless it is alone on its card
///     huge      runs out of it even then
class ImaginedNode : public batch::Cards, public exec::Supervisor {
 public:
  ImaginedNode(int cards, int slots_on_each) : capacity_(even_capacity(cards, slots_on_each)) {}

  /// One attempt at a task.
  struct Attempt {
    int task = 0;  ///< from 1
    int card = 0;
    double started = 0;
    double ended = 0;
    int most_beside = 0;  ///< on its card
    std::vector<exec::Step> steps = {};
    Strings traits = {};
    int status = 0;
    bool running = true;
  };

  [[nodiscard]] double now() const { return now_; }
  [[nodiscard]] const std::vector<Attempt>& attempts() const { return attempts_; }
  [[nodiscard]] std::vector<Attempt> attempts_at(int task) const;
  /// When the runner first said that no task waits.
  [[nodiscard]] std::optional<double> told_none_waits() const { return told_none_waits_; }

  void at(double time, std::function<void()> action);
  void signal_at(double time, int signal);
  void kill_daemon_at(double time, int card);
  void lose_card_at(double time, int card);
  /// When the runner first said that tasks are long for their time limit.
  [[nodiscard]] std::optional<double> told_short_of_time() const { return told_short_of_time_; }
  void refuse_renewal() { renews_ = false; }

  exec::TreeId start(const exec::Program& program) override;
  void stop(exec::TreeId tree, exec::Step first, double warning_seconds) override;
  void pass_on(exec::TreeId tree, os::Signal signal) override;
  exec::Events wait(double seconds) override;

  [[nodiscard]] bool has_gpus() const override { return true; }
  [[nodiscard]] std::string labels_of(const Ints& cards) const override { return join(cards, ","); }
  const admit::Capacity& capacity(const batch::Progress& /*progress*/) override { return capacity_; }
  exec::Program occupy(batch::TaskSeat& seat, const Strings& command, const EnvironmentChanges& variables,
                       const batch::Progress& progress) override;
  void vacate(const batch::TaskSeat& seat, batch::Outcome outcome, const batch::Progress& progress) override;
  [[nodiscard]] bool lost_a_kernel(const batch::TaskSeat& /*seat*/) const override { return false; }
  bool make_room(const batch::TaskSeat& /*seat*/, batch::Shortage /*shortage*/, int beside) override {
    return beside > 0;
  }
  double steer(engine::Engine& engine, const batch::Progress& progress) override;
  [[nodiscard]] std::vector<batch::SharingFound> findings() const override { return {}; }
  std::map<pid_t, int> review(const batch::Workload& workload, bool none_waits,
                              const std::vector<pid_t>& firsts) override;

  [[nodiscard]] std::string daemon_of(int card) const override { return std::to_string(card); }
  [[nodiscard]] bool shares_daemon(int /*card*/) const override { return false; }
  [[nodiscard]] bool is_there(const std::string& daemon) const override;
  bool drop_if_lost(const Ints& cards) override;
  engine::DaemonHealth examine(const std::string& daemon) override;
  bool renew(const std::string& daemon) override;

 private:
  void fail_tasks_on(int card);
  [[nodiscard]] int load_on(int card) const { return loads_.contains(card) ? loads_.at(card) : 0; }

  admit::Capacity capacity_;
  double now_ = 0;
  std::vector<Attempt> attempts_;
  std::multimap<double, std::function<void(exec::Events&)>> mishaps_;
  std::map<int, int> loads_;
  std::map<std::string, engine::DaemonHealth> health_;
  std::set<int> lost_;
  std::optional<double> told_none_waits_;
  std::optional<double> told_short_of_time_;
  int announced_ = 0;  ///< attempts whose start the runner has heard of
  bool renews_ = true;
};

}  // namespace gpuseat::test
