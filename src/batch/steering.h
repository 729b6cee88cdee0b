#pragma once

#include "batch/options.h"
#include "engine/meters.h"
#include "engine/seat_pool.h"
#include "search/autopilot.h"

namespace gpuseat::batch {

using engine::Outcome;

/// What only the runner knows.
struct Progress {
  double now = 0;
  int waiting = 0;
  /// Tasks are long for a time limit, so more of them at once could mean that none finishes.
  bool is_short_of_time = false;
};

/// How the autopilot has a card's tasks share it.
struct CardSetting {
  int count = 1;  ///< at work at once
  int share = 100;
  bool one_connection = false;

  bool operator==(const CardSetting&) const = default;
};

/// What the autopilot found for some GPUs.
struct SharingFound {
  std::string gpus;  ///< for people
  std::string gpu_model;
  CardSetting setting;
  Strings reasons;  ///< in whole sentences
  bool share_may_pay = false;
};

/// In whole sentences, on one line.
std::string sharing_text(const std::vector<SharingFound>& findings);

/// An autopilot for each card of a pool, with the limits of the node.
class Steering {
 public:
  /// `most_on` is what a card's memory allows now. Those that `shares` lists are chosen among.
  Steering(const engine::SeatPool& pool, const Options& seating, int tasks, Ints shares, bool takes_turns,
           std::function<int(int card)> most_on);
  /// Keeps a given number at work on each card.
  Steering(const engine::SeatPool& pool, const Options& seating, int per_card,
           std::function<int(int card)> most_on);

  /// Whether tasks may come to outnumber the cores.
  [[nodiscard]] bool passes_cores() const { return passes_cores_; }
  [[nodiscard]] int to_start(int card, const Progress& progress) const;
  /// For a task that starts now.
  [[nodiscard]] CardSetting setting(int card, const Progress& progress) const;

  /// Whether the driver limits its tasks, and not the card.
  [[nodiscard]] bool mostly_starting(int card) const { return pilots_.at(card).mostly_starting(); }

  /// Returns the tasks to hold.
  const Ints& step(int card, const search::TaskReadings& readings, const Progress& progress);
  void task_started(int task, int card, double now);
  void task_ended(int task, int card, const engine::TaskMeters::Times& times, const Progress& progress);
  void note_host_memory();

  /// Cards that are set alike come together.
  [[nodiscard]] std::vector<SharingFound> findings() const;

 private:
  struct Limit {
    int most;
    std::string_view reason;
  };

  [[nodiscard]] Limit limit_of(int card) const;
  [[nodiscard]] search::Supply supply_of(int card, const Progress& progress) const;
  [[nodiscard]] int share_for(int count) const;

  const engine::SeatPool& pool_;
  const Options& seating_;
  bool passes_cores_;
  Ints shares_;
  bool may_use_one_connection_;
  std::function<int(int)> most_on_;
  int first_ = 1;
  int most_by_host_memory_ = kMostRanks;
  double host_mib_at_start_;
  bool is_short_of_time_ = false;
  std::map<int, search::Autopilot> pilots_;
  std::map<int, std::pair<long, double>> starts_;  ///< by task: the autopilot's mark, and when
};

}  // namespace gpuseat::batch
