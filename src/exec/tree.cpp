#include "exec/tree.h"

#include <unistd.h>

#include <map>

#include "base/lists.h"

namespace gpuseat::exec {
namespace {

bool is_detached(pid_t pid) {
  const auto env = os::process_environment(pid);
  return env && !env->get(kDetachVariable).empty();
}

}  // namespace

Tree::Tree(const os::ProcessId& root, std::string mark)
    : root_(root), mark_(std::move(mark)), searched_(os::PidCounter::now()), known_{root} {}

std::vector<os::ProcessStatus> Tree::marked_since(const os::PidCounter& earlier,
                                                  const os::PidCounter& now) const {
  std::vector<os::ProcessStatus> marked;
  for (const pid_t pid : now.pids_since(earlier)) {
    auto status = os::process_status(pid);
    if (!status || status->is_thread || status->id.started < root_->started) continue;
    const auto env = os::process_environment(pid);
    if (env && holds(split(env->get(kWithinVariable), ','), mark_)) marked.push_back(std::move(*status));
  }
  return marked;
}

Members Tree::with_descendants(const std::vector<os::ProcessStatus>& roots) const {
  os::Parentage parentage;
  std::map<pid_t, os::ProcessStatus> found;
  for (std::vector<os::ProcessStatus> left = roots; !left.empty();) {
    const os::ProcessStatus process = std::move(left.back());
    left.pop_back();
    if (found.contains(process.id.pid)) continue;
    // A root that has left another tree has not left its own, and neither have the helpers that it forks.
    if (is_detached(process.id.pid) && process.id != root_ &&
        !(root_ && process.parent == root_->pid && is_detached(root_->pid)))
      continue;
    found.emplace(process.id.pid, process);
    append(left, parentage.children_of(process.id.pid));
  }
  Members members;
  for (const auto& [pid, process] : found) {
    Member& member = members.emplace_back(Member{process.id, process.name, process.parent});
    auto above = found.find(process.parent);
    for (int steps = length(found); steps > 0 && above != found.end(); --steps) {
      member.supervised = member.supervised || above->second.name == kReaperName;
      above = found.find(above->second.parent);
    }
  }
  // Parents first: a script must not see its child end, and start its next line, before it has the signal
  // too.
  std::stable_sort(members.begin(), members.end(),
                   [](const Member& one, const Member& other) { return one.id.started < other.id.started; });
  return members;
}

Members Tree::members() {
  if (!root_) return with_descendants(os::Parentage().children_of(::getpid()));
  Members members;
  // One may fork and end while we look, so an empty tree is looked at again.
  for (int look = 0; look < 3 && members.empty(); ++look) {
    std::vector<os::ProcessStatus> roots;
    for (const os::ProcessId& process : known_) {
      if (auto status = os::process_status(process.pid); status && status->id == process)
        roots.push_back(std::move(*status));
    }
    const os::PidCounter now = os::PidCounter::now();
    if (!mark_.empty()) append(roots, marked_since(std::exchange(searched_, now), now));
    members = with_descendants(roots);
  }
  known_.clear();
  for (const Member& member : members) known_.push_back(member.id);
  return members;
}

}  // namespace gpuseat::exec
