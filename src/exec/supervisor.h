#pragma once

#include <memory>

#include "exec/program.h"
#include "exec/stop.h"
#include "os/signals.h"

namespace gpuseat::exec {

using TreeId = int;

struct Event {
  enum Kind {
    kStarted,
    kLingers,  ///< its first process ended a while ago, and `text` names one that still runs
    kEnded,    ///< all of the tree has gone; always its last event
  };

  Kind kind = kEnded;
  TreeId tree = 0;
  pid_t pid = 0;   ///< of its first process; 0 if none could be made
  int status = 0;  ///< of that process, as a shell gives it
  bool by_signal = false;
  std::string text = {};  ///< with kStarted, why the program could not be started
  int preference_refused = 0;
  /// With kEnded: a warning or a request to stop reached the tree from outside this supervisor, so a status
  /// of 0 may only mean that the program saved its state and left.
  bool warned = false;
};

struct Events {
  std::vector<os::Signal> signals;
  std::vector<Event> trees;
};

/// Starts, watches and stops process trees. None outlives this object, nor this process if that is killed.
class Supervisor {
 public:
  Supervisor() = default;
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  virtual ~Supervisor() = default;

  /// The program's descriptors may be closed once this returns.
  virtual TreeId start(const Program& program) = 0;
  /// These two do nothing to a tree that has ended.
  virtual void stop(TreeId tree, Step first, double warning_seconds) = 0;
  /// SIGTERM goes to the whole tree and any other signal to its first process, unless the terminal has sent
  /// it already. After a signal that ends programs, what the first process leaves behind is stopped.
  virtual void pass_on(TreeId tree, os::Signal signal) = 0;
  /// Returns as soon as something has happened.
  virtual Events wait(double seconds) = 0;
};

enum class Ground {
  kForeground,  ///< programs share this process's terminal, group and streams
  kBackground,  ///< each has a group of its own, and no terminal to be stopped by
};

/// `signals` become events, and no longer end this process. `lifeline` is a descriptor that stays open until
/// all trees have gone, though this process be killed.
std::unique_ptr<Supervisor> make_supervisor(Ground ground, const std::vector<int>& signals,
                                            int lifeline = -1);

/// What to say of kLingers. `subject` is "task 3" or the like.
std::string lingering_text(const std::string& subject, const Event& event);

/// Those that a command which runs tasks in the background wants to hear of.
std::vector<int> stop_signals();

}  // namespace gpuseat::exec
