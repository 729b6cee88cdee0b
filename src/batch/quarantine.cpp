#include "batch/quarantine.h"

namespace gpuseat::batch {

void Quarantine::begin(const std::string& daemon, const Ints& suspects) {
  State& state = states_[daemon];
  state.faulted = true;
  state.suspects.insert(state.suspects.end(), suspects.begin(), suspects.end());
}

bool Quarantine::is_suspect(int task) const {
  return std::any_of(states_.begin(), states_.end(), [&](const auto& entry) {
    const std::deque<int>& suspects = entry.second.suspects;
    return std::find(suspects.begin(), suspects.end(), task) != suspects.end();
  });
}

Ints Quarantine::server_renewed(const std::string& daemon, bool usable) {
  State& state = states_.at(daemon);
  state.faulted = false;
  state.lost = !usable;
  const std::deque<int> freed = usable ? std::deque<int>() : std::exchange(state.suspects, {});
  return {freed.begin(), freed.end()};
}

std::optional<int> Quarantine::next_suspect(const std::string& daemon) {
  std::deque<int>& suspects = states_.at(daemon).suspects;
  if (suspects.empty()) {
    states_.erase(daemon);
    return std::nullopt;
  }
  const int task = suspects.front();
  suspects.pop_front();
  return task;
}

Strings Quarantine::daemons() const {
  Strings found;
  for (const auto& [daemon, state] : states_) {
    if (!state.lost) found.push_back(daemon);
  }
  return found;
}

}  // namespace gpuseat::batch
