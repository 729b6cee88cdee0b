#pragma once

#include <vector>

#include "base/lists.h"

namespace gpuseat::placement {

/// distances[group][item]; 0 is near. A group is all claimants that see the items alike.
using Distances = std::vector<Ints>;

/// How often items can be given out: each `base` times, and `extra` of them once more.
struct Supply {
  int base = 1;
  int extra = 0;
};

/// The most that groups can draw from the items within some distance of them, as a maximum flow.
/// Items that are in reach of the same groups form one zone, which keeps the graph to a few dozen vertices.
class NearFlow {
 public:
  /// `loads` says how often each item has been given out already.
  NearFlow(const Distances& distances, int reach, const Ints& loads, Supply supply);

  /// Draws up to `amount` more for a group and returns how much it got. No group loses what it has.
  int draw(int group, int amount);

  [[nodiscard]] const std::vector<Ints>& zones() const { return zones_; }
  [[nodiscard]] int drawn(int group, int zone) const { return room_[zone_vertex(zone) * vertices_ + group]; }

 private:
  [[nodiscard]] int zone_vertex(int zone) const { return groups_ + zone; }
  [[nodiscard]] int sink() const { return vertices_ - 1; }
  int& room(int from, int to) { return room_[from * vertices_ + to]; }
  bool find_path(int group);

  std::vector<Ints> zones_;
  int groups_;
  int vertices_ = 0;
  Ints room_;
  Ints came_from_;
  Ints queue_;
};

}  // namespace gpuseat::placement
