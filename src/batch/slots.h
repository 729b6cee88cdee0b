#pragma once

#include <map>

#include "batch/packing.h"
#include "batch/steering.h"
#include "batch/task_log.h"
#include "engine/fault_watch.h"
#include "exec/program.h"

namespace gpuseat::batch {

/// A place for one task.
struct Slot {
  Holding holding;
  std::string gpus;    ///< for people
  std::string daemon;  ///< its directory; empty without MPS
  long mark = -1;      ///< the autopilot's

  /// The first, or -1.
  [[nodiscard]] int card() const { return holding.cards.empty() ? -1 : holding.cards.front(); }
};

/// What the runner needs of the node. Tests put a made-up one in its place.
class Slots {
 public:
  Slots() = default;
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  virtual ~Slots() = default;

  [[nodiscard]] virtual int size() const = 0;
  [[nodiscard]] virtual const Room& room() = 0;
  [[nodiscard]] virtual Slot slot_for(Holding holding) const = 0;
  /// Takes the slot for a command, when those on its card have the work of `beside` whole tasks left.
  virtual exec::Program occupy(Slot& slot, const Strings& command, const Progress& progress,
                               double beside) = 0;
  virtual void vacate(const Slot& slot, bool succeeded) = 0;

  /// These three may change the seats.
  virtual void task_ended(const Slot& slot, autopilot::Pauser::Times times, const Progress& progress) = 0;
  /// After each reading of the cards.
  virtual void steer(const Progress& progress) = 0;
  /// From time to time: follows the ledger. With `none_waits`, it gives up the cards that have no task.
  virtual void review(bool none_waits, int unfinished) = 0;

  /// What the processes below each of these have on the cards now, where the driver says.
  virtual std::map<pid_t, engine::GpuUse> read_cards(const std::vector<pid_t>& firsts) = 0;
  /// Whether the next reading should come soon.
  [[nodiscard]] virtual bool is_measuring() const = 0;
  [[nodiscard]] virtual std::vector<Sharing> choices() const = 0;

  /// After a task failed for a shortage with this many beside it. True if it should try again.
  virtual bool make_room(const Slot& slot, Shortage shortage, int task, int beside) = 0;
  /// After a task failed. True if its card has fallen off the bus, and so gets no more tasks.
  virtual bool drop_if_lost(const Slot& slot) = 0;

  [[nodiscard]] virtual Strings daemons() const = 0;
  /// Whether another launch may have clients on the slot's daemon.
  [[nodiscard]] virtual bool shares_daemon(const Slot& slot) const = 0;
  /// As engine::FaultWatch has them.
  [[nodiscard]] virtual bool daemon_is_there(const std::string& daemon) const = 0;
  virtual engine::DaemonHealth examine(const std::string& daemon) = 0;
  virtual bool renew(const std::string& daemon) = 0;
};

}  // namespace gpuseat::batch
