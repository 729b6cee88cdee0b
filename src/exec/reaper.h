#pragma once

#include "base/archive.h"
#include "exec/supervisor.h"
#include "os/channel.h"

/// A reaper is a supervisor's child that runs one tree at a time. It is a subreaper, so the tree's orphans
/// come to it, and it knows the tree has gone when it has no child. If the supervisor goes, it stops the
/// tree. A scheduler that signals every process of a job signals the reaper too, and so does another
/// gpuseat that warns a part of its tree. That is how it knows of Event::warned.
namespace gpuseat::exec {

/// In Order::files, for the input that the reaper has already.
inline constexpr int kOwnInput = -2;

/// From a supervisor to a reaper, which answers with Events. With kStart come the program's open files.
struct Order {
  enum Kind { kStart, kStop, kPassOn };

  Kind kind = kStart;
  Strings command = {};
  std::string variables = {};  ///< as in /proc/PID/environ
  os::Binding binding = {};
  std::string directory = {};
  std::array<int, 4> files =
      {};  ///< where the input, the output, the claim and the errors stand among those files, or -1
  int warn_signal = 0;
  Step step = Step::kAsk;
  double seconds = 0;
  os::Signal signal = {};
};

void members(auto& archive, Order& order) {
  auto& [kind, command, variables, binding, directory, files, warn_signal, step, seconds, signal] = order;
  auto& [cpus, numa, only] = binding;
  archive(kind, command, variables, cpus, numa, only, directory, files, warn_signal, step, seconds,
          signal.number, signal.from_terminal);
}

void members(auto& archive, Event& event) {
  auto& [kind, tree, pid, status, by_signal, text, preference_refused, warned] = event;
  archive(kind, tree, pid, status, by_signal, text, preference_refused, warned);
}

/// In a forked child. `restore` gives a program the signals and limits that gpuseat came in with, and may not
/// allocate.
int run_reaper(const os::Channel& channel, Ground ground, const std::function<void()>& restore);

}  // namespace gpuseat::exec
