#pragma once

#include "batch/dispatcher.h"
#include "batch/quarantine.h"
#include "batch/running_tasks.h"

namespace gpuseat::batch {

/// Carries a batch through the fault or death of an MPS daemon: stops the tasks on it, renews it, and finds
/// out which task was the cause. Daemons go by their directories.
class Recovery {
 public:
  /// False if the task did not start.
  using Start = std::function<bool(Slot slot, int task)>;

  Recovery(RunningTasks& running, Slots& slots, Dispatcher& dispatcher, const launch::Say& say)
      : running_(running), slots_(slots), dispatcher_(dispatcher), say_(say) {}

  /// After a task has failed on it, and from time to time.
  void check(const std::string& daemon);
  /// Before a task starts there.
  bool admits(const Slot& slot);
  /// Renews the daemons whose tasks have gone, and starts their suspects.
  void tend(const Start& start);
  /// Whether a task may once more run again without blame.
  bool excuse(int task);

  [[nodiscard]] bool has_work() const { return quarantine_.has_work(); }
  [[nodiscard]] bool is_suspect(int task) const { return quarantine_.is_suspect(task); }
  /// Those that take no task from the queue for now.
  [[nodiscard]] Ints closed_cards() const;

 private:
  void isolate(const std::string& daemon, const engine::DaemonHealth& health);
  void try_a_suspect(const std::string& daemon, const Start& start);
  [[nodiscard]] Ints cards_where(const std::function<bool(const std::string& daemon)>& wanted) const;

  RunningTasks& running_;
  Slots& slots_;
  Dispatcher& dispatcher_;
  const launch::Say& say_;
  Quarantine quarantine_;
  std::map<int, int> excuses_;
};

}  // namespace gpuseat::batch
