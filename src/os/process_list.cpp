#include "os/process_list.h"

#include "base/lists.h"
#include "os/files.h"

namespace gpuseat::os {
namespace {

Ints all_pids() {
  Ints pids;
  for (const std::string& name : list_directory("/proc")) {
    if (const auto pid = to_int(name)) pids.push_back(*pid);
  }
  return pids;
}

}  // namespace

std::vector<ProcessStatus> Parentage::children_of(pid_t parent) {
  static const bool kernel_lists = exists("/proc/thread-self/children");
  std::vector<ProcessStatus> children;
  if (kernel_lists) {
    for (const std::string& thread : list_directory(sformat("/proc/{}/task", parent))) {
      const std::string path = sformat("/proc/{}/task/{}/children", parent, thread);
      for (const std::string& pid : words(read_file(path).value_or(""))) {
        if (auto child = process_status(to_int(pid).value_or(0))) children.push_back(std::move(*child));
      }
    }
    return children;
  }
  if (!by_parent_) {
    by_parent_.emplace();
    for (const pid_t pid : all_pids()) {
      if (const auto status = process_status(pid)) by_parent_->emplace(status->parent, *status);
    }
  }
  while (auto child = by_parent_->extract(parent)) children.push_back(std::move(child.mapped()));
  return children;
}

std::vector<ProcessId> descendants(pid_t pid) {
  Parentage parentage;
  std::vector<ProcessId> found{{pid, 0}};
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const ProcessStatus& child : parentage.children_of(found[next].pid)) found.push_back(child.id);
  }
  found.erase(found.begin());
  return found;
}

PidCounter PidCounter::now() {
  constexpr std::string_view kKey = "\nprocesses ";
  const Strings load = words(read_file("/proc/loadavg").value_or(""));
  const std::string counts = read_file("/proc/stat").value_or("");
  const std::size_t key = counts.find(kKey);
  if (load.empty() || key == std::string::npos) return {};
  const std::size_t start = key + kKey.size();
  return {to_int(load.back()).value_or(0),
          to_uint64(counts.substr(start, counts.find('\n', start) - start)).value_or(0)};
}

std::vector<pid_t> PidCounter::pids_since(const PidCounter& earlier) const {
  // So few forks cannot have gone round all the pids.
  constexpr int kFew = 4096;
  if (earlier.last == 0 || earlier.forks == 0 || forks - earlier.forks > kFew || last < earlier.last ||
      last - earlier.last > kFew) {
    return all_pids();
  }
  Ints pids(last - earlier.last);
  std::iota(pids.begin(), pids.end(), earlier.last + 1);
  return pids;
}

}  // namespace gpuseat::os
