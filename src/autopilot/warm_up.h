#pragma once

/// When a task has set itself up on the GPU, judged by its memory there. All seconds are those that it was
/// awake.
namespace gpuseat::autopilot {

/// How far one task has come, or the one of several that lags most.
struct SetUp {
  double age = 0;           ///< since it got its context
  double quiet = 0;         ///< since its memory last rose
  double longest_wait = 0;  ///< between two rises
  int contexts = 0;         ///< that it has had, one after another

  void take_in(const SetUp& other);
};

/// Follows the memory of one task's processes.
class SetUpWatch {
 public:
  /// `clock` stands while the task is paused, or has no context.
  void saw(int mib, double clock);
  [[nodiscard]] bool has_context() const { return peak_mib_ > 0; }
  [[nodiscard]] SetUp at(double clock) const;

 private:
  int contexts_ = 0;
  int peak_mib_ = 0;
  double context_at_ = 0;
  double rose_at_ = 0;
  double longest_wait_ = 0;
};

/// What the first tasks needed from their contexts to their full speed. The default takes no time.
struct WarmUp {
  double seconds = 0;
  double longest_wait = 0;  ///< for which their memory stood still in that time
  int contexts = 0;         ///< GROMACS gives its first one back, which takes 16 copies over a second

  /// Of tasks whose work has been steady for the last `steady_seconds`.
  static WarmUp of(const SetUp& tasks, double steady_seconds);
  /// For later tasks, which warm up among busy ones, with `crowding` times as many on each core.
  [[nodiscard]] WarmUp among_others(double crowding) const;
  [[nodiscard]] bool is_over(const SetUp& task) const;
};

}  // namespace gpuseat::autopilot
