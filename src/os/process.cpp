#include "os/process.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "os/files.h"

namespace gpuseat::os {
namespace {

/// By number, the same on x86, Arm and POWER: packages are built on systems whose headers lack it.
constexpr long kPidfdOpen = 434;
constexpr double kSlowestLookSeconds = 0.1;

Descriptor open_pidfd(pid_t pid) { return Descriptor(static_cast<int>(::syscall(kPidfdOpen, pid, 0))); }

}  // namespace

std::optional<ProcessStatus> process_status(pid_t pid) {
  const std::string line = read_file(sformat("/proc/{}/stat", pid)).value_or("");
  const auto open = line.find('(');
  const auto close = line.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  constexpr std::size_t kState = 0;
  constexpr std::size_t kParent = 1;
  constexpr std::size_t kThreads = 17;
  constexpr std::size_t kStarted = 19;
  const Strings fields = words(std::string_view(line).substr(close + 1));
  if (fields.size() <= kStarted) return std::nullopt;
  // A process whose first thread has left also shows as a zombie.
  if (contains("ZX", fields[kState]) && to_int(fields[kThreads]) <= 1) return std::nullopt;
  return ProcessStatus{{pid, to_uint64(fields[kStarted]).value_or(0)},
                       to_int(fields[kParent]).value_or(0),
                       line.substr(open + 1, close - open - 1)};
}

ProcessId own_process() { return process_status(::getpid()).value_or(ProcessStatus()).id; }

bool is_running(const ProcessId& process) {
  const auto status = process_status(process.pid);
  return status && status->id == process;
}

std::optional<Environment> process_environment(pid_t pid) {
  const auto block = read_file(sformat("/proc/{}/environ", pid));
  if (!block) return std::nullopt;
  return Environment::from_block(*block);
}

bool would_die_of(pid_t pid, int signal) {
  if (signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH) return false;
  for (const std::string& line : split(read_file(sformat("/proc/{}/status", pid)).value_or(""), '\n')) {
    if (!line.starts_with("SigCgt:") && !line.starts_with("SigIgn:") && !line.starts_with("SigBlk:"))
      continue;
    const std::uint64_t mask = to_uint64(line.substr(line.find(':') + 1), 16).value_or(0);
    if (((mask >> (signal - 1)) & 1U) != 0) return false;
  }
  return true;
}

bool in_slurm_step_cgroup() { return contains(read_file("/proc/self/cgroup").value_or(""), "/step_"); }

std::vector<ProcessId> descendants(pid_t pid) {
  std::multimap<pid_t, ProcessId> children;
  for (const std::string& name : list_directory("/proc")) {
    const auto number = to_int(name);
    const auto status = number ? process_status(*number) : std::nullopt;
    if (status) children.emplace(status->parent, status->id);
  }
  std::vector<ProcessId> found{{pid, 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    while (auto child = children.extract(found[next].pid)) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

void signal_process(const ProcessId& process, int signal) {
  if (is_running(process)) ::kill(process.pid, signal);
}

ProcessWatch::ProcessWatch(const ProcessId& process) : process_(process), handle_(open_pidfd(process.pid)) {
  if (!is_running(process)) handle_.close();  // the pid may be another process's by now
}

bool ProcessWatch::ended() const {
  return handle_ ? handle_.wait_readable(Deadline(Milliseconds(0))) : !is_running(process_);
}

bool ProcessWatch::wait(const Deadline& deadline) const {
  if (handle_) return handle_.wait_readable(deadline);
  while (!ended()) {
    if (deadline.passed()) return false;
    // Late by a tenth of the watch at most, and cheap over hours.
    const double pause =
        std::min({1e-4 + age_.seconds() / 10, kSlowestLookSeconds, deadline.left_ms() / 1e3});
    ::usleep(static_cast<useconds_t>(pause * 1e6));
  }
  return true;
}

}  // namespace gpuseat::os
