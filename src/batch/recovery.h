#pragma once

#include "batch/dispatcher.h"
#include "batch/quarantine.h"
#include "batch/running.h"

namespace gpuseat::batch {

/// Carries a batch through the fault or death of an MPS daemon: stops the tasks on it, renews it, and finds
/// out which task was the cause. Daemons go by their directories.
class Recovery {
 public:
  /// False if the task did not start.
  using Start = std::function<bool(const admit::Grant&)>;

  Recovery(engine::Engine& engine, RunningTasks& running, Daemons& daemons, Dispatcher& dispatcher,
           const launch::Say& say)
      : engine_(engine), running_(running), daemons_(daemons), dispatcher_(dispatcher), say_(say) {}

  /// For a task that has just failed, and no longer counts as running. Returns its verdict if its daemon has
  /// faulted.
  std::optional<Outcome> check_after(Running& task, pid_t pid);
  /// From time to time.
  void check_all(const admit::Capacity& capacity);
  /// Before a task starts there.
  bool admits(const admit::Grant& grant);
  /// Renews the daemons whose tasks have gone, and starts their suspects.
  void tend(const admit::Capacity& capacity, const Start& start);
  /// Whether a task may once more run again without blame.
  bool excuse(int task);

  [[nodiscard]] bool has_work() const { return quarantine_.has_work(); }
  [[nodiscard]] bool is_suspect(int task) const { return quarantine_.is_suspect(task); }
  /// Those that take no task from the queue for now.
  [[nodiscard]] Ints closed_cards(const admit::Capacity& capacity) const;

 private:
  struct Victim {
    Running* task;
    pid_t pid;
  };

  std::optional<Outcome> check(const std::string& daemon, std::vector<Victim> victims);
  /// Adds the running tasks to the victims, and stops them. Returns the verdict for all.
  std::optional<Outcome> isolate(const std::string& daemon, const engine::DaemonHealth& health,
                                 std::vector<Victim> victims);
  std::optional<Outcome> quarantine(const std::string& daemon, const engine::DaemonHealth& health,
                                    const std::vector<Victim>& victims);
  void try_a_suspect(const std::string& daemon, const admit::Capacity& capacity, const Start& start);

  engine::Engine& engine_;
  RunningTasks& running_;
  Daemons& daemons_;
  Dispatcher& dispatcher_;
  const launch::Say& say_;
  Quarantine quarantine_;
  std::map<int, int> excuses_;
};

}  // namespace gpuseat::batch
