#include "engine/card_watch.h"

#include <unistd.h>

#include "os/process.h"

namespace gpuseat::engine {
namespace {

/// A task's first process leads its group, which orphans keep; others leave the group but keep their parents.
std::optional<pid_t> first_above(pid_t pid, const std::vector<pid_t>& firsts) {
  for (std::optional<os::ProcessStatus> status; pid > 1 && (status = os::process_status(pid));
       pid = status->parent) {
    if (const pid_t group = ::getpgid(pid); holds(firsts, group)) return group;
  }
  return std::nullopt;
}

}  // namespace

std::map<pid_t, int> CardWatch::read(const std::vector<pid_t>& firsts) {
  std::map<pid_t, int> memories;
  for (const auto& meter : meters_) {
    for (const gpu::Process& process : meter->read().processes.value_or(std::vector<gpu::Process>())) {
      // A server may be a task's descendant, but its memory is no task's.
      if (const auto first =
              process.role == gpu::Role::kServer ? std::nullopt : first_above(process.pid, firsts))
        memories[*first] += static_cast<int>(process.memory_mib.value_or(0));
    }
  }
  return memories;
}

}  // namespace gpuseat::engine
