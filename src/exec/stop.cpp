#include "exec/stop.h"

#include <csignal>
#include <map>

#include "catalog/launchers.h"
#include "config/options.h"
#include "mps/control.h"
#include "mps/keepers.h"
#include "os/files.h"
#include "os/signal_masks.h"

namespace gpuseat::exec {
namespace {

constexpr double kLongestWarning = 60;
constexpr double kControlSeconds = 10;
/// A killed process may have forked a moment before.
constexpr double kKillAgainSeconds = 0.5;
/// A gpuseat inside the tree gets this many rounds to see its own tasks go, and to write its journal.
constexpr int kRoundsSpared = 4;
constexpr std::size_t kLongestCompared = 4096;
/// For all of a tree's processes together to show their own signal masks.
constexpr double kMaskSeconds = 0.2;

bool is_gpuseat(const Member& member) { return member.name.starts_with("gpuseat"); }

bool is_launcher(const Member& member) {
  const std::string& name = member.name;
  const auto runs_it = [&](const catalog::Launcher& launcher) {
    return holds(words(launcher.daemons), name);
  };
  return is_gpuseat(member) || catalog::launcher_called(name) != nullptr ||
         std::ranges::any_of(catalog::launchers(), runs_it);
}

/// Those of `some` that descend from `ancestor`.
Members below(const Member& ancestor, const Members& some, const Members& all) {
  return filtered(some, [&](const Member& member) {
    pid_t parent = member.parent;
    for (int steps = length(all); steps > 0 && parent != ancestor.id.pid; --steps) {
      const auto above = std::ranges::find(all, parent, [](const Member& one) { return one.id.pid; });
      if (above == all.end()) break;
      parent = above->parent;
    }
    return parent == ancestor.id.pid;
  });
}

/// The command is read first, so that a child's new one is never paired with the handlers that it inherited.
struct Hearing {
  Strings command;
  os::SignalMasks masks;
};

/// bash with an EXIT trap, `uv run` and Apptainer catch whatever signal comes, to die of it or to pass it on.
/// A program's forked workers have its handlers and its arguments, and do not make it a wrapper.
bool is_wrapper(const Member& member, const Members& handlers, const Members& all,
                const std::map<pid_t, Hearing>& hearing) {
  const Hearing& its = hearing.at(member.id.pid);
  return its.masks.handles(SIGUSR1) && its.masks.handles(SIGUSR2) &&
         std::ranges::any_of(below(member, handlers, all), [&](const Member& inner) {
           return hearing.at(inner.id.pid).command != its.command;
         });
}

bool has_loaded_cuda(const Member& member) {
  return contains(os::read_file(sformat("/proc/{}/maps", member.id.pid), 64 * os::kMebibyte).value_or(""),
                  "/libcuda.so");
}

/// By the directory of each daemon that they may be clients of.
std::map<std::string, Ints> possible_clients(const Members& members, const Environment& env) {
  std::map<std::string, Ints> pids_at;
  for (const Member& member : members) {
    // A program may have written over its variables, to change its title.
    Strings directories = mps::pipe_directories(env);
    if (const auto its = os::process_environment(member.id.pid))
      append(directories, mps::pipe_directories(*its));
    for (const std::string& directory : directories) intern(pids_at[directory], member.id.pid);
  }
  std::erase_if(pids_at, [](const auto& entry) { return !os::exists(entry.first + "/control"); });
  return pids_at;
}

void cancel_gpu_work(const Members& doomed, const Environment& env) {
  std::map<std::string, Ints> pids_at = possible_clients(doomed, env);
  // One that seated itself through the library set its variables too late for /proc to show them.
  for (const Member& member : filtered(doomed, has_loaded_cuda)) {
    const Environment its = os::process_environment(member.id.pid).value_or(env);
    if (its.has(mps::kPipeVariable)) continue;
    const mps::Keepers keepers({its.find("GPUSEAT_RUNTIME_DIR").value_or(config::kDefaultRuntimeParent)});
    for (const std::string& directory : keepers.directories()) intern(pids_at[directory], member.id.pid);
  }
  const auto program =
      pids_at.empty() ? std::nullopt : os::find_program(mps::kControlProgram, env.get("PATH"));
  if (!program) return;
  for (const auto& entry : pids_at) {
    mps::Control(*program, entry.first, env)
        .terminate_clients([&](int client) { return holds(entry.second, client); },
                           os::Deadline::after(kControlSeconds));
  }
}

}  // namespace

double warning_seconds(double run_seconds) { return std::min(kLongestWarning, run_seconds / 5); }

bool warn(const Members& members, int signal, const std::function<void()>& before) {
  if (signal == 0) return false;
  const auto deadline = os::Deadline::after(kMaskSeconds);
  std::map<pid_t, Hearing> hearing;
  Members handlers;
  for (const Member& member : filtered(members, std::not_fn(is_launcher))) {
    const Hearing its{os::process_command(member.id.pid, kLongestCompared), {member.id.pid, deadline}};
    hearing.emplace(member.id.pid, its);
    if (its.masks.handles(signal)) handlers.push_back(member);
  }
  const Members listening = filtered(
      handlers, [&](const Member& member) { return !is_wrapper(member, handlers, members, hearing); });
  if (listening.empty()) return false;
  before();
  // First, so that a reaper knows by the time its program ends. It only takes note of the signal.
  for (const Member& member : members) {
    if (member.name == kReaperName && !below(member, listening, members).empty())
      os::signal_process(member.id, SIGTERM);
  }
  for (const Member& member : listening) os::signal_process(member.id, signal);
  return true;
}

void send_signal(const Members& members, int signal, const Environment& env) {
  const auto deadline = os::Deadline::after(signal == SIGKILL ? 0 : kMaskSeconds);
  // A reaper always blocks them all, and is no client.
  const auto would_die = [&](const Member& member) {
    return member.name != kReaperName && os::SignalMasks(member.id.pid, deadline).would_die_of(signal);
  };
  cancel_gpu_work(filtered(members, would_die), env);
  for (const Member& member : members) os::signal_process(member.id, signal);
}

void let_signal_pass(const Member& member, int signal, const Environment& env) {
  cancel_gpu_work({member}, env);
  if (os::is_running(member.id)) ::sigqueue(member.id.pid, signal, {});
}

void pause(const Members& members) {
  for (const Member& member : members) os::signal_process(member.id, SIGSTOP);
}

void unpause(const Members& members) {
  for (const Member& member : members) os::signal_process(member.id, SIGCONT);
}

bool is_under_mps(const Members& members, const Environment& env) {
  return std::ranges::any_of(members, [&](const Member& member) {
    // gpuseat's own processes have the variables from before the seat.
    const auto finds_daemon = [](const std::string& directory) { return os::exists(directory + "/control"); };
    return !is_gpuseat(member) &&
           std::ranges::any_of(mps::pipe_directories(os::process_environment(member.id.pid).value_or(env)),
                               finds_daemon);
  });
}

void Stop::begin(Step step, double seconds) {
  if (!taken_ || step > *taken_) take(step, seconds);
}

void Stop::advance() {
  if (taken_ && due_.passed()) take(taken_ == Step::kWarn ? Step::kAsk : Step::kKill, 0);
}

void Stop::take(Step step, double seconds) {
  const Members members = tree_.members();
  taken_ = step == Step::kWarn && !warn(members, warn_signal_) ? Step::kAsk : step;
  if (taken_ == Step::kAsk) {
    // Each is asked once: many programs take a second request as an order to end without saving.
    send_signal(filtered(members, [](const Member& member) { return !member.supervised; }), SIGTERM, env_);
    unpause(members);
  } else if (taken_ == Step::kKill) {
    const bool all = ++kills_ > kRoundsSpared;
    send_signal(filtered(members, [&](const Member& member) { return all || !is_gpuseat(member); }), SIGKILL,
                env_);
  }
  due_ = os::Deadline::after(taken_ == Step::kWarn   ? seconds
                             : taken_ == Step::kKill ? kKillAgainSeconds
                                                     : kGraceSeconds);
}

void stop_and_wait(Tree& tree, const Environment& env, Step first, double seconds) {
  Stop stop(tree, env);
  stop.begin(first, seconds);
  for (Members members = tree.members(); !members.empty(); members = tree.members()) {
    static_cast<void>(os::ProcessWatch(members.front().id).wait(stop.due()));
    stop.advance();
  }
}

}  // namespace gpuseat::exec
