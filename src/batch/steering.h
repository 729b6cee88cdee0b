#pragma once

#include "autopilot/autopilot.h"
#include "engine/card_watch.h"
#include "engine/seat_pool.h"

namespace gpuseat::batch {

/// With as many tasks as this on a card, few programs gain much more or lose much.
inline constexpr int kUsualPerCard = 8;

/// What only the runner knows.
struct Progress {
  double now = 0;
  const autopilot::Pauser& tasks;
  int waiting = 0;
  /// Tasks are long for a time limit, so more of them at once could mean that none finishes.
  bool is_short_of_time = false;
};

/// What the autopilot chose for some GPUs.
struct Sharing {
  std::string gpus;  ///< for people
  std::string gpu_model;
  autopilot::Setting setting;
  std::string reason;
  bool share_may_pay = false;
};

/// In whole sentences, on one line.
std::string sharing_text(const std::vector<Sharing>& choices);

/// An autopilot for each card of a pool, with the limits of the node.
class Steering {
 public:
  /// `most_on` is what a card's memory and MPS allow now. Those that `shares` lists are chosen among.
  Steering(const engine::SeatPool& pool, const Options& seating, int tasks, const Ints& shares,
           std::function<int(int card)> most_on);

  /// Whether tasks may come to outnumber the cores.
  [[nodiscard]] bool passes_cores() const { return passes_cores_; }
  [[nodiscard]] const autopilot::Autopilot& of(int card) const { return pilots_.at(card); }
  [[nodiscard]] bool is_reading_counters() const;
  /// The most that a card of the pool is to have started.
  [[nodiscard]] int most_started() const;

  void see(const Progress& progress, const engine::CardWatch& watch);
  long task_started(int card, double now) { return pilots_.at(card).task_started(now); }
  void task_ended(const Progress& progress, int card, long mark, autopilot::Pauser::Times times);

  /// Cards that are set alike come together.
  [[nodiscard]] std::vector<Sharing> choices() const;

 private:
  struct Limit {
    int most;
    std::string_view reason;
  };

  /// Tasks that have `started` evidently fit in memory.
  [[nodiscard]] Limit limit_of(int card, int started = 0) const;
  [[nodiscard]] autopilot::Outlook outlook_of(const Progress& progress, int card);
  void note_host_memory(const Progress& progress);

  const engine::SeatPool& pool_;
  const Options& seating_;
  bool passes_cores_;
  std::function<int(int)> most_on_;
  int first_ = 1;
  int most_by_host_memory_ = kMostRanks;
  double host_mib_at_start_;
  bool is_short_of_time_ = false;
  std::map<int, autopilot::Autopilot> pilots_;
};

}  // namespace gpuseat::batch
