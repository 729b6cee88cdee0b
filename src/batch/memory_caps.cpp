#include "batch/memory_caps.h"

#include <algorithm>
#include <utility>

namespace gpuseat::batch {

std::optional<int> MemoryCaps::most_on(int card) const {
  const auto found = states_.find(card);
  return found == states_.end() ? std::nullopt : found->second.most;
}

bool MemoryCaps::ran_out(int card, int task, int beside) {
  State& state = states_[card];
  const int earlier = std::exchange(state.last_task, task);
  const bool soon_after = std::exchange(state.successes, 0) <= 2 * (beside + 1);
  if (earlier < 0 || earlier == task || !soon_after || (state.most && *state.most <= beside)) return false;
  lower(card, beside);
  return true;
}

void MemoryCaps::lower(int card, int most) {
  State& state = states_[card];
  if (state.most && *state.most <= most) return;
  state.most = most;
  state.successes = 0;
  // Steps down in one go are one occasion.
  if (!std::exchange(state.has_fallen, true))
    state.patience = std::clamp(2 * state.patience, 2 * most, 1 << 20);
}

void MemoryCaps::succeeded(int card) {
  const auto found = states_.find(card);
  if (found == states_.end()) return;
  State& state = found->second;
  if (++state.successes < state.patience || !state.most) return;
  ++*state.most;
  state.has_fallen = false;
  state.successes = 0;
}

}  // namespace gpuseat::batch
