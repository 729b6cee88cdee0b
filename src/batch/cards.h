#pragma once

#include "batch/shortage.h"
#include "batch/sizing.h"
#include "batch/steering.h"
#include "engine/fault_watch.h"

/// What a batch needs of its node besides processes. Tests put a made-up one in its place.
namespace gpuseat::batch {

/// Where one task runs.
struct TaskSeat {
  int task = 0;
  admit::Grant grant;
  double work_beside = 0;  ///< that its card's other tasks have left as it starts, in whole tasks
  int index = 0;
  Ints gpus = {};           ///< positions in the node
  std::string labels = {};  ///< of those, for people
  std::string daemon = {};  ///< its directory; empty without MPS

  /// The first, or -1.
  [[nodiscard]] int card() const { return grant.cards.empty() ? -1 : grant.cards.front(); }
};

/// The cards' MPS daemons, which go by their directories.
class Daemons {
 public:
  virtual ~Daemons() = default;

  /// Empty without MPS.
  [[nodiscard]] virtual std::string daemon_of(int card) const = 0;
  /// Whether another launch may have clients on it.
  [[nodiscard]] virtual bool shares_daemon(int card) const = 0;
  /// As engine::FaultWatch has them.
  [[nodiscard]] virtual bool is_there(const std::string& daemon) const = 0;
  virtual engine::DaemonHealth examine(const std::string& daemon) = 0;
  virtual bool renew(const std::string& daemon) = 0;
  /// After a task failed. True if one of its cards has fallen off the bus, and so gets no more tasks.
  virtual bool drop_if_lost(const Ints& cards) = 0;
};

class Cards : public Daemons {
 public:
  [[nodiscard]] virtual bool has_gpus() const = 0;
  /// For people.
  [[nodiscard]] virtual std::string labels_of(const Ints& cards) const = 0;
  virtual const admit::Capacity& capacity(const Progress& progress) = 0;
  /// Fills the seat in, and returns the program for it. Throws, and takes nothing, if the
  /// command would leave the seat.
  virtual exec::Program occupy(TaskSeat& task, const Strings& command, const EnvironmentChanges& variables,
                               const Progress& progress) = 0;
  virtual void vacate(const TaskSeat& seat, Outcome outcome, const Progress& progress) = 0;
  /// After a task met a shortage with this many beside it. True if it should try again.
  virtual bool make_room(const TaskSeat& seat, Shortage shortage, int beside) = 0;
  /// Whether the code of one of its kernels found no room on the GPU, whatever the task made of that.
  [[nodiscard]] virtual bool lost_a_kernel(const TaskSeat& seat) const = 0;

  /// Measures the tasks, and lets them take turns. Returns the seconds until it is due again.
  virtual double steer(engine::Engine& engine, const Progress& progress) = 0;
  [[nodiscard]] virtual std::vector<SharingFound> findings() const = 0;
  /// From time to time: follows the ledger and the tasks that are left. With `none_waits`, it gives up the
  /// cards that have no task. Returns the GPU memory below each of these processes, in MiB.
  virtual std::map<pid_t, int> review(const Workload& workload, bool none_waits,
                                      const std::vector<pid_t>& firsts) = 0;
};

}  // namespace gpuseat::batch
