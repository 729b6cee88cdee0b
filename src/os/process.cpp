#include "os/process.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/lists.h"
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
  constexpr std::size_t kFlags = 6;
  constexpr std::size_t kExitSignal = 35;
  constexpr std::size_t kVariablesEnd = 48;
  constexpr std::uint64_t kKernelThread = 0x200000;
  const Strings fields = words(std::string_view(line).substr(close + 1));
  if (fields.size() <= kStarted) return std::nullopt;
  // A process whose first thread has left also shows as a zombie.
  if (contains("ZX", fields[kState]) && to_int(fields[kThreads]) <= 1) return std::nullopt;
  return ProcessStatus{{pid, to_uint64(fields[kStarted]).value_or(0)},
                       to_int(fields[kParent]).value_or(0),
                       line.substr(open + 1, close - open - 1),
                       fields[kState] == "T",
                       fields.size() > kExitSignal && fields[kExitSignal] == "-1",
                       fields.size() > kVariablesEnd && fields[kVariablesEnd] == "0" &&
                           (to_uint64(fields[kFlags]).value_or(0) & kKernelThread) == 0};
}

ProcessId own_process() { return process_status(::getpid()).value_or(ProcessStatus()).id; }

bool is_running(const ProcessId& process) {
  const auto status = process_status(process.pid);
  return status && status->id == process;
}

Strings process_command(pid_t pid, std::size_t limit) {
  const auto file = Descriptor::open(sformat("/proc/{}/cmdline", pid), O_RDONLY);
  const std::string text = file.read_all(limit).value_or("").substr(0, limit);
  Strings command;
  for (std::size_t at = 0; at < text.size(); at += command.back().size() + 1) command.emplace_back(&text[at]);
  return command;
}

void overwrite_arguments(char** arguments, const Strings& shown) {
  for (const std::string& word : shown) {
    ++arguments;
    word.copy(*arguments, std::strlen(*arguments));
  }
}

bool processes_are_hidden() {
  bool hidden = false;
  // The last mount covers the others.
  for (const std::string& line : split(read_file("/proc/self/mounts").value_or(""), '\n')) {
    if (contains(line, " /proc proc ")) hidden = contains(line, "hidepid=");
  }
  return hidden;
}

std::optional<Environment> process_environment(pid_t pid) {
  const std::string path = sformat("/proc/{}/environ", pid);
  auto block = read_file(path);
  // For a moment during an exec, a process has none.
  const Deadline deadline(Milliseconds(200));
  Backoff backoff;
  for (bool loading = true; loading && block && block->empty(); block = read_file(path)) {
    const auto status = process_status(pid);
    loading = status && status->is_loading && backoff.wait(deadline);
  }
  if (!block) return std::nullopt;
  return Environment::from_block(*block);
}

std::string user_name(uid_t user) {
  const passwd* found = ::getpwuid(user);  // NOLINT(concurrency-mt-unsafe): one thread
  return found == nullptr ? std::to_string(user) : found->pw_name;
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
