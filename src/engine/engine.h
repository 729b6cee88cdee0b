#pragma once

#include <map>

#include "engine/outcome.h"
#include "exec/supervisor.h"

/// The one loop that runs tasks. A batch, tune's trials, the copies of `run -n` and a submitted job are its
/// sources.
namespace gpuseat::engine {

/// In seconds. It never jumps, and stands still while the tasks are suspended.
using Clock = std::function<double()>;
/// One that begins now.
Clock steady_clock();

/// One run of a task.
struct Attempt {
  int task = 0;
  exec::TreeId tree = 0;
  double started = 0;
  std::optional<double> time_limit = {};
  pid_t pid = 0;  ///< once it is known to have started
  /// Set once it has been warned or asked to stop, after which its own status says nothing.
  std::optional<Outcome> verdict = {};

  [[nodiscard]] Outcome outcome(int status) const {
    return verdict.value_or(status == 0 ? Outcome::kDone : Outcome::kFailed);
  }
};

/// Where tasks come from, and what becomes of their ends. Any of these may throw an Error.
class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// After whatever has happened, unless there was an error.
  virtual void start_tasks() = 0;
  /// Whether to go on though no task runs.
  virtual bool has_more() { return false; }
  virtual void on_signal(const os::Signal& signal) = 0;
  /// Its start, or the failure of that, and processes that linger.
  virtual void on_event(const Attempt& /*attempt*/, const exec::Event& /*event*/) {}
  virtual void on_end(const Attempt& attempt, const exec::Event& event) = 0;
  /// Returns the seconds until the next.
  virtual double on_tick() { return HUGE_VAL; }
  virtual void on_error() {}
};

class Engine {
 public:
  Engine(exec::Supervisor& supervisor, Clock clock) : supervisor_(supervisor), clock_(std::move(clock)) {}

  /// Returns when no task runs and the source has no more. After an error it waits for those that run, and
  /// then throws the first.
  void run(Source& source);

  void start(int task, const exec::Program& program, std::optional<double> time_limit = {});
  /// A task keeps the first verdict that it is given.
  void stop(int task, Outcome verdict, exec::Step first, double warning_seconds = 0);
  void stop_all(exec::Step first);
  void pass_on(int task, const os::Signal& signal) { supervisor_.pass_on(attempts_.at(task).tree, signal); }
  /// For time in which it could not work.
  void extend_limit(int task, double seconds);

  [[nodiscard]] double now() const { return clock_(); }
  /// Those that run, by task.
  [[nodiscard]] const std::map<int, Attempt>& attempts() const { return attempts_; }
  [[nodiscard]] bool has_failed() const { return failure_.has_value(); }

 private:
  void guarded(Source& source, const std::function<void()>& step);
  void handle(Source& source, const exec::Event& event);
  /// Returns when the next one passes.
  double stop_overdue();

  exec::Supervisor& supervisor_;
  Clock clock_;
  std::map<int, Attempt> attempts_;
  std::map<exec::TreeId, int> tasks_;
  std::optional<Error> failure_;
};

}  // namespace gpuseat::engine
