#pragma once

#include <map>
#include <optional>

namespace gpuseat::batch {

/// How many tasks each card takes, after some ran out of memory there. One task proves nothing about the
/// others. A cap is lifted again step by step, and more slowly each time that it had to come back.
class MemoryCaps {
 public:
  [[nodiscard]] std::optional<int> most_on(int card) const;
  /// True if the card's cap has fallen.
  bool ran_out(int card, int task, int beside);
  /// After tasks had to wait for memory beside so many that had theirs.
  void lower(int card, int most);
  void succeeded(int card);

 private:
  struct State {
    std::optional<int> most;
    int last_task = -1;
    int successes = 0;  ///< since a task ran out or the cap rose
    int patience = 0;
    bool has_fallen = false;  ///< since it last rose
  };
  std::map<int, State> states_;
};

}  // namespace gpuseat::batch
