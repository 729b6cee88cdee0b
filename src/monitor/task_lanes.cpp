#include "monitor/task_lanes.h"

namespace gpuseat::monitor {
namespace {

constexpr int kMostLanes = 512;
constexpr int kMostBars = 4000;
constexpr double kFinestGrain = 0.01;

Fate fate_of(std::string_view outcome) {
  if (outcome == "done") return Fate::kDone;
  if (outcome == "stopped" || outcome == "cancelled") return Fate::kStopped;
  if (outcome == "retry") return Fate::kRetried;
  return outcome == "timeout" ? Fate::kTimedOut : Fate::kFailed;
}

}  // namespace

bool TaskLanes::LaneGroup::operator<(const LaneGroup& other) const {
  if (host != other.host) return std::pair(host.size(), host) < std::pair(other.host.size(), other.host);
  return index != other.index ? index < other.index : gpu < other.gpu;
}

void TaskLanes::add(const std::string& host, const Node& node, const TaskSpan& task) {
  const Fate fate = fate_of(task.outcome);
  const Bar bar{task.start, task.end, fate, task, 1, fate == Fate::kDone ? 0 : 1};
  ++attempts.at(static_cast<std::size_t>(fate));
  bool drawn = task.gpus.empty() && add_to({host, kMostGpus}, bar);
  for (const int at : task.gpus)
    drawn = add_to({host, node.gpus[at].index, node.gpus[at].label()}, bar) || drawn;
  if (!drawn) ++left_out;
  while (bars_ > kMostBars) coarsen();
}

bool TaskLanes::add_to(const LaneGroup& group, const Bar& bar) {
  std::vector<Lane>& lanes = groups[group];
  // The lane that came free last, which keeps the others for attempts that began earlier.
  Lane* best = nullptr;
  for (Lane& lane : lanes) {
    if (lane.back().end <= bar.start && (best == nullptr || lane.back().end > best->back().end)) best = &lane;
  }
  if (best == nullptr) {
    if (lanes_ == kMostLanes) return false;
    ++lanes_;
    best = &lanes.emplace_back();
  }
  extend(*best, bar);
  return true;
}

void TaskLanes::extend(Lane& lane, const Bar& bar) {
  if (lane.empty() || bar.end - lane.back().start >= grain) {
    lane.push_back(bar);
    ++bars_;
    return;
  }
  Bar& last = lane.back();
  last.end = bar.end;
  last.attempts += bar.attempts;
  last.undone += bar.undone;
  if (bar.fate > last.fate) std::tie(last.fate, last.shown) = std::tie(bar.fate, bar.shown);
}

void TaskLanes::coarsen() {
  grain = std::max(2 * grain, kFinestGrain);
  bars_ = 0;
  for (auto& [group, lanes] : groups) {
    for (Lane& lane : lanes) {
      for (const Bar& bar : std::exchange(lane, {})) extend(lane, bar);
    }
  }
}

}  // namespace gpuseat::monitor
