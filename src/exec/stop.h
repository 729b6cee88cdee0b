#pragma once

#include <functional>

#include "base/environment.h"
#include "exec/tree.h"

/// The one way in which gpuseat stops a program: warn, ask, then kill. docs/concepts.md says it for users.
/// `env` has the PATH of MPS's control program.
namespace gpuseat::exec {

/// Between asking and killing.
inline constexpr double kGraceSeconds = 10;

/// Between warning and asking, for a program that may run, or has run, this long.
double warning_seconds(double run_seconds);

/// Sends the signal that the user has named to the processes that handle it. Launchers get none, as they
/// would pass it to all, and nor does a wrapper around one that gets it. `before` is called if any is to get
/// it, and the result says the same. The signal 0 warns nobody.
bool warn(
    const Members& members, int signal, const std::function<void()>& before = [] {});

/// A process that handles the signal keeps its GPU, to save its state. One that would die of it with work in
/// flight could take an MPS server's other clients along, so its work is cancelled first.
void send_signal(const Members& members, int signal, const Environment& env);

/// For a process in which gpuseat's library holds such a signal back until its work is cancelled.
void let_signal_pass(const Member& member, int signal, const Environment& env);

/// Stops them as Ctrl-Z would, and lets them go on.
void pause(const Members& members);
void unpause(const Members& members);

/// Whether one of them would find an MPS daemon.
bool is_under_mps(const Members& members, const Environment& env);

enum class Step {
  kWarn,
  kAsk,
  kWait,  ///< for a program that was asked by someone else
  kKill,
};

/// Takes a tree through the steps, for a caller that has other things to wait for.
class Stop {
 public:
  Stop(Tree& tree, Environment env, int warn_signal = 0)
      : tree_(tree), env_(std::move(env)), warn_signal_(warn_signal) {}

  /// Goes on to this step now, unless it has been passed. After kWarn it waits `seconds` if anyone was
  /// warned.
  void begin(Step step, double seconds = 0);
  /// Takes the next step if that is due.
  void advance();
  [[nodiscard]] bool has_begun() const { return taken_.has_value(); }
  [[nodiscard]] const os::Deadline& due() const { return due_; }

 private:
  void take(Step step, double seconds);

  Tree& tree_;
  Environment env_;
  int warn_signal_;
  std::optional<Step> taken_;
  os::Deadline due_ = os::Deadline::never();
  int kills_ = 0;
};

/// Returns when the whole tree has gone.
void stop_and_wait(Tree& tree, const Environment& env, Step first, double seconds = 0);

}  // namespace gpuseat::exec
