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

std::map<pid_t, GpuUse> CardWatch::read(const std::vector<pid_t>& firsts) {
  std::map<pid_t, GpuUse> uses;
  own_readings_.clear();
  for (int at = 0; at < length(gpus_); ++at) {
    gpu::Reading reading = meters_[at]->read();
    bool has_outsider = false;
    for (const gpu::Process& process : reading.processes.value_or(std::vector<gpu::Process>())) {
      // A server may be a task's descendant, but its memory is no task's.
      if (process.role == gpu::Role::kServer) continue;
      const auto first = first_above(process.pid, firsts);
      has_outsider = has_outsider || !first;
      if (!first) continue;
      uses[*first].mib += static_cast<int>(process.memory_mib.value_or(0));
      intern(uses[*first].pids, process.pid);
    }
    if (!has_outsider) own_readings_[gpus_[at]] = std::move(reading);
  }
  for (auto& [first, use] : uses) std::ranges::sort(use.pids);
  return uses;
}

const gpu::Reading* CardWatch::own_reading(int gpu) const {
  const auto found = own_readings_.find(gpu);
  return found == own_readings_.end() ? nullptr : &found->second;
}

}  // namespace gpuseat::engine
