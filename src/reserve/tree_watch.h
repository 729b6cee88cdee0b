#pragma once

#include "exec/stop.h"
#include "launch/say.h"

namespace gpuseat::reserve {

/// Follows a program's tree to its end, and stops it at the time limit or when told to.
class TreeWatch {
 public:
  /// `tree` is the program's. `before_signal` is called before the program gets a warning or a request to
  /// stop.
  TreeWatch(const os::ProcessId& program, exec::Tree tree, std::optional<double> limit, int warn_signal,
            const Environment& env, launch::Say say, std::function<void()> before_signal);

  /// Does what is due. Returns a process of the tree to wait for, or null if there is none now. `on_expiry`
  /// is called before the program is stopped for its time limit.
  const os::ProcessWatch* advance(const std::function<void()>& on_expiry = [] {});
  [[nodiscard]] os::Deadline next_step() const;

  void cancel(std::optional<uid_t> administrator);
  /// The same for background work that is to run again.
  void displace(const std::string& why);
  void set_limit(std::optional<double> seconds);
  /// The time between these two does not count.
  void stop_clock();
  void start_clock();
  /// From a guard that was killed.
  void add_time_used(double seconds) { used_before_ += seconds; }
  [[nodiscard]] double seconds_used() const { return used_before_ + (clock_ ? clock_->seconds() : 0); }
  [[nodiscard]] bool is_stopping() const { return stop_.has_begun(); }
  [[nodiscard]] exec::Tree& tree() { return tree_; }

 private:
  [[nodiscard]] double warning_time() const { return limit_ - exec::warning_seconds(limit_); }
  void watch_next();
  void stop(std::string_view kind, const std::string& why);

  exec::Tree tree_;
  exec::Stop stop_;
  os::ProcessId program_;
  launch::Say say_;
  std::function<void()> before_signal_;
  int warn_signal_;
  double limit_;
  std::optional<os::Stopwatch> clock_{std::in_place};
  double used_before_ = 0;
  std::optional<os::ProcessWatch> watched_;
  bool warned_ = false;
};

}  // namespace gpuseat::reserve
