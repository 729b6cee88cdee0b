#include "monitor/process_facts.h"

#include <fcntl.h>
#include <unistd.h>

#include <ctime>

#include "os/files.h"
#include "os/process.h"
#include "scheduler/job.h"

namespace gpuseat::monitor {
namespace {

constexpr std::size_t kLongestCommand = 4096;

std::string owner_of(int pid) {
  // Not the owner of its directory, which is root for a process that forbids tracing.
  const auto user =
      to_uint64(word_after(os::read_file(sformat("/proc/{}/status", pid)).value_or(""), "Uid:"));
  return user ? os::user_name(static_cast<uid_t>(*user)) : "";
}

std::string command_of(int pid) {
  return std::string(trim(join(os::process_command(pid, kLongestCommand), " ")));
}

std::string job_of(int pid) {
  // Slurm's cgroup, which all may read, comes before the variables, which only the owner may.
  for (const std::string& name : split(os::read_file(sformat("/proc/{}/cgroup", pid)).value_or(""), '/')) {
    if (name.starts_with("job_") && to_uint64(name.substr(4))) return name.substr(4);
  }
  const auto env = os::process_environment(pid);
  return env ? scheduler::find_job(*env).id : "";
}

}  // namespace

ProcessFacts process_facts(int pid) {
  ProcessFacts facts{owner_of(pid), command_of(pid), job_of(pid)};
  constexpr std::size_t kUserTicks = 11;
  constexpr std::size_t kSystemTicks = 12;
  constexpr std::size_t kStartTicks = 19;
  const std::string line = os::read_file(sformat("/proc/{}/stat", pid)).value_or("");
  const Strings fields = words(line.substr(line.rfind(')') + 1));
  if (fields.size() <= kStartTicks) return facts;
  const auto seconds_in = [&](std::size_t field) {
    return to_double(fields[field]).value_or(0) / static_cast<double>(::sysconf(_SC_CLK_TCK));
  };
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  facts.seconds = std::max(
      static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9 - seconds_in(kStartTicks),
      0.0);
  facts.cpu_seconds = seconds_in(kUserTicks) + seconds_in(kSystemTicks);
  return facts;
}

}  // namespace gpuseat::monitor
