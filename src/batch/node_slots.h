#pragma once

#include <set>

#include "batch/journal.h"
#include "batch/memory_caps.h"
#include "batch/options.h"
#include "batch/slots.h"
#include "engine/seat_pool.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// What a reservation around the batch adds.
struct Reserved {
  std::optional<std::int64_t> memory_mib;  ///< of a part of a card
  std::function<void(const std::string& card)> give_back = [](const std::string&) {};
};

/// The sizes of the tasks that are left, which settle how finely the cards are divided.
struct Demand {
  int tasks = 0;
  bool states_sizes = false;
  int most_ranks = 1;     ///< of one task on one card
  double least_part = 1;  ///< of a card, that a task asks for
  bool shares_gpus = false;
};

Demand demand_of(const Journal& journal);

/// This node's slots: as many as asked, within MPS's and each card's memory limits, or as the autopilot finds
/// best.
class NodeSlots : public Slots {
 public:
  NodeSlots(engine::SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
            const Demand& demand, launch::Say say);

  [[nodiscard]] int size() const override;
  [[nodiscard]] const Room& room() override;
  [[nodiscard]] Slot slot_for(Holding holding) const override;
  exec::Program occupy(Slot& slot, const Strings& command, const Progress& progress, double beside) override;
  void vacate(const Slot& slot, bool succeeded) override;
  void task_ended(const Slot& slot, autopilot::Pauser::Times times, const Progress& progress) override;
  void steer(const Progress& progress) override;
  void review(bool none_waits, int unfinished) override;
  std::map<pid_t, engine::GpuUse> read_cards(const std::vector<pid_t>& firsts) override;
  [[nodiscard]] bool is_measuring() const override { return steering_ && steering_->is_reading_counters(); }
  [[nodiscard]] std::vector<Sharing> choices() const override {
    return steering_ ? steering_->choices() : std::vector<Sharing>();
  }
  bool make_room(const Slot& slot, Shortage shortage, int task, int beside) override;
  bool drop_if_lost(const Slot& slot) override;
  [[nodiscard]] Strings daemons() const override;
  [[nodiscard]] bool shares_daemon(const Slot& slot) const override {
    return pool_.has_mps_neighbours(slot.card());
  }
  [[nodiscard]] bool daemon_is_there(const std::string& daemon) const override {
    return faults_.is_there(daemons_.at(daemon));
  }
  engine::DaemonHealth examine(const std::string& daemon) override {
    return faults_.look(daemons_.at(daemon));
  }
  bool renew(const std::string& daemon) override;

 private:
  void leave_out_unusable_cards();
  void begin_steering();
  void follow_steering();
  void arrange();
  [[nodiscard]] int seats_for_equal_tasks();
  [[nodiscard]] int seats_for_mixed_tasks() const;
  void lay_out_room();
  bool drop_card_if_lost(int card);
  void warn_once(const Warning& warning);
  [[nodiscard]] std::string label_of(int card) const { return pool_.plan().node.gpu_labels({card}); }
  [[nodiscard]] std::optional<int> fitting(int card, std::int64_t task_mib) const;
  bool make_room_in_memory(int card, int task, int beside);
  bool make_room_in_mps(const Slot& slot, int task, int beside);
  /// The most tasks that this card's memory allows, as far as is known.
  [[nodiscard]] int most_on(int card) const;
  [[nodiscard]] int most_on_any() const;
  [[nodiscard]] int most_by_cores() const { return pool_.seats_by_cores(seating_); }
  [[nodiscard]] bool is_safe(const Seat& seat, int share) const;
  [[nodiscard]] EnvironmentChanges sharing_for(const Seat& seat, int waiting, double beside) const;

  engine::SeatPool& pool_;
  Options seating_;
  const BatchOptions& options_;
  Reserved reserved_;
  launch::Say say_;
  Demand demand_;
  std::optional<int> per_card_;  ///< as asked, or by the profile
  std::optional<Steering> steering_;
  int steered_seats_ = 0;  ///< on each card
  int most_tasks_ = kMostRanks;
  int running_ = 0;
  MemoryCaps caps_;
  std::optional<engine::CardWatch> watch_;
  bool has_profiler_ = false;
  int least_cap_ = kMostRanks;
  bool said_memory_ = false;
  std::set<int> turned_away_;  ///< tasks, by MPS
  Room room_;
  Ints lost_;
  bool cards_changed_ = false;
  std::int64_t largest_task_mib_ = 0;
  std::map<std::string, Daemon> daemons_;  ///< every one that a task has had
  engine::FaultWatch faults_{pool_.launch()};
  Strings warned_;
};

}  // namespace gpuseat::batch
