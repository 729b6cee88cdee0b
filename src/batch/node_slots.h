#pragma once

#include "batch/options.h"
#include "batch/pacer.h"
#include "batch/slots.h"
#include "launch/say.h"

namespace gpuseat::batch {

/// What a reservation around the batch adds.
struct Reserved {
  std::optional<std::int64_t> memory_mib;  ///< of a part of a card
  std::function<void(const std::string& card)> give_back = [](const std::string&) {};
};

/// This node's slots: as many as asked, within MPS's and each card's memory limits, or as the pacer finds
/// best.
class NodeSlots : public Slots {
 public:
  /// Arranges the pool for at most `tasks`.
  NodeSlots(launch::SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
            int tasks, launch::Say say);

  [[nodiscard]] int size() const override { return std::min(pool_.size(), most_tasks_); }
  [[nodiscard]] std::optional<Slot> find_free(
      const std::function<bool(const std::string& daemon)>& allowed) const override;
  exec::Program occupy(Slot& slot, const Strings& command, int waiting, double beside) override;
  void vacate(const Slot& slot) override;
  void task_ended(const Slot& slot, double seconds, int waiting) override;
  void review(bool none_waits, int unfinished) override;
  bool make_room(const Slot& slot) override;
  bool drop_if_lost(const Slot& slot) override;
  [[nodiscard]] Strings daemons() const override;
  [[nodiscard]] bool shares_daemon(const Slot& slot) const override {
    return pool_.has_mps_neighbours(slot.lease.card);
  }
  [[nodiscard]] bool daemon_is_there(const std::string& daemon) const override {
    return faults_.is_there(daemons_.at(daemon));
  }
  launch::DaemonHealth examine(const std::string& daemon) override {
    return faults_.look(daemons_.at(daemon));
  }
  bool renew(const std::string& daemon) override;

 private:
  void leave_out_unusable_cards();
  void arrange();
  void warn_once(const Warning& warning);
  [[nodiscard]] std::string label_of(int card) const { return pool_.plan().node.gpu_labels({card}); }
  [[nodiscard]] std::optional<int> fitting(int card, std::int64_t task_mib) const;
  /// The most tasks that this card's memory allows, as far as is known.
  [[nodiscard]] int most_on(int card) const;
  [[nodiscard]] int most_on_any() const;
  [[nodiscard]] int most_by_cores() const;
  [[nodiscard]] std::optional<int> share_for(const Seat& seat, int waiting, double beside) const;

  launch::SeatPool& pool_;
  Options seating_;
  const BatchOptions& options_;
  Reserved reserved_;
  launch::Say say_;
  int unfinished_;
  std::optional<int> per_card_;  ///< as asked, or by the profile
  std::optional<Pacer> pacer_;
  int level_ = 0;
  int most_tasks_ = kMostRanks;
  int running_ = 0;
  std::map<int, int> caps_;  ///< by card, after a task ran out of memory there
  Ints lost_;
  bool cards_changed_ = false;
  std::int64_t largest_task_mib_ = 0;
  os::Deadline next_reading_{os::Milliseconds(0)};
  std::map<std::string, Daemon> daemons_;  ///< every one that a task has had
  launch::FaultWatch faults_{pool_.launch()};
  Strings warned_;
};

}  // namespace gpuseat::batch
