#include "batch/quarantine.h"

namespace gpuseat::batch {

void Quarantine::begin(const std::string& daemon, const Ints& suspects) {
  Ward& ward = wards_[daemon];
  ward.faulted = true;
  ward.suspects.insert(ward.suspects.end(), suspects.begin(), suspects.end());
}

bool Quarantine::is_suspect(int task) const {
  return std::any_of(wards_.begin(), wards_.end(), [&](const auto& entry) {
    const std::deque<int>& suspects = entry.second.suspects;
    return std::find(suspects.begin(), suspects.end(), task) != suspects.end();
  });
}

Ints Quarantine::server_renewed(const std::string& daemon, bool usable) {
  Ward& ward = wards_.at(daemon);
  ward.faulted = false;
  ward.lost = !usable;
  const std::deque<int> freed = usable ? std::deque<int>() : std::exchange(ward.suspects, {});
  return {freed.begin(), freed.end()};
}

std::optional<int> Quarantine::next_suspect(const std::string& daemon) {
  std::deque<int>& suspects = wards_.at(daemon).suspects;
  if (suspects.empty()) {
    wards_.erase(daemon);
    return std::nullopt;
  }
  const int task = suspects.front();
  suspects.pop_front();
  return task;
}

bool Quarantine::has_work() const {
  return std::any_of(wards_.begin(), wards_.end(), [](const auto& entry) { return !entry.second.lost; });
}

}  // namespace gpuseat::batch
