#pragma once

#include "gpu/nvidia.h"
#include "launch/launch.h"

namespace gpuseat::batch {

/// The seats of a node, whose number can change while tasks sit in them.
class Room {
 public:
  /// Plans for one seat on each GPU, and starts nothing.
  Room(Options options, const Environment& env);

  [[nodiscard]] const launch::Launch& launch() const { return launch_; }
  [[nodiscard]] const Plan& plan() const { return launch_.plan; }
  [[nodiscard]] bool has_gpus() const { return !plan().seats.front().gpus.empty(); }
  /// The GPUs, or with --gpus-per-rank the sets of them; 1 without GPUs.
  [[nodiscard]] int cards() const { return cards_; }
  [[nodiscard]] int cores() const;
  /// How many on each card MPS takes; no limit where it is not used.
  [[nodiscard]] int client_limit() const;
  /// How many tasks of this size fit on each card beside what was there at the start, if that is known.
  [[nodiscard]] std::optional<int> fitting(std::int64_t task_mib) const;
  /// The memory that a task takes now, on the card where that is most. An empty card counts as having one.
  [[nodiscard]] std::int64_t memory_per_task() const;

  /// Returns once the daemons of this many seats are ready, with the warnings that are new.
  Strings arrange(int seats, const Options& options);
  void after_arranging(std::function<void()> action) { after_arranging_ = std::move(action); }
  [[nodiscard]] int size() const { return length(plan().seats); }

  /// What a task holds while it runs.
  struct Sitting {
    int seat = 0;
    int arrangement = 0;
    Ints gpus;
  };

  /// A free seat on the card with the fewest tasks, among those that `allowed` passes.
  [[nodiscard]] std::optional<int> free_seat(const std::function<bool(const Seat&)>& allowed) const;
  Sitting sit(int seat);
  void leave(const Sitting& sitting);
  [[nodiscard]] int tasks_on(const Ints& gpus) const { return loads_[card_of(gpus)]; }

 private:
  [[nodiscard]] static int card_of(const Ints& gpus) { return gpus.empty() ? 0 : gpus.front(); }

  launch::Launch launch_;
  launch::Launch first_;
  int cards_ = 1;
  int arrangement_ = 0;
  std::vector<bool> taken_;
  Ints loads_;
  Ints capacities_;
  Strings said_;
  std::function<void()> after_arranging_ = [] {};
  gpu::MemoryGauge gauge_;
  std::vector<std::optional<gpu::Memory>> at_start_;
};

}  // namespace gpuseat::batch
