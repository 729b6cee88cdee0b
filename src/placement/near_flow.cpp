#include "placement/near_flow.h"

#include <climits>

namespace gpuseat::placement {
namespace {

/// Splits the items by which groups have them in reach, in order of first appearance.
std::vector<Ints> split_into_zones(const Distances& distances, int reach, const Ints& items) {
  Ints zone_of(items.size());
  int zones = items.empty() ? 0 : 1;
  for (const Ints& row : distances) {
    Ints halves(static_cast<std::size_t>(zones) * 2, -1);
    zones = 0;
    for (int i = 0; i < length(items); ++i) {
      int& half = halves[zone_of[i] * 2 + (row[items[i]] <= reach ? 1 : 0)];
      if (half < 0) half = zones++;
      zone_of[i] = half;
    }
  }
  std::vector<Ints> members(zones);
  for (int i = 0; i < length(items); ++i) members[zone_of[i]].push_back(items[i]);
  return members;
}

}  // namespace

NearFlow::NearFlow(const Distances& distances, int reach, const Ints& loads, Supply supply)
    : groups_(length(distances)) {
  const int most = supply.base + (supply.extra > 0 ? 1 : 0);
  zones_ = split_into_zones(
      distances, reach, filtered(first_numbers(length(loads)), [&](int item) { return loads[item] < most; }));
  vertices_ = groups_ + length(zones_) + 2;
  room_.resize(static_cast<std::size_t>(vertices_) * vertices_);
  const int extras = sink() - 1;
  room(extras, sink()) = supply.extra;
  for (int zone = 0; zone < length(zones_); ++zone) {
    for (const int item : zones_[zone])
      room(zone_vertex(zone), sink()) += std::max(0, supply.base - loads[item]);
    room(zone_vertex(zone), extras) = length(zones_[zone]);
    for (int group = 0; group < groups_; ++group) {
      if (distances[group][zones_[zone].front()] <= reach) room(group, zone_vertex(zone)) = INT_MAX / 2;
    }
  }
}

bool NearFlow::find_path(int group) {
  came_from_.assign(vertices_, -1);
  came_from_[group] = group;
  queue_.assign(1, group);
  for (std::size_t next = 0; next < queue_.size(); ++next) {
    const int from = queue_[next];
    if (room(from, sink()) > 0) {
      came_from_[sink()] = from;
      return true;
    }
    for (int to = 0; to < sink(); ++to) {
      if (room(from, to) == 0 || came_from_[to] >= 0) continue;
      came_from_[to] = from;
      queue_.push_back(to);
    }
  }
  return false;
}

int NearFlow::draw(int group, int amount) {
  int got = 0;
  while (got < amount && find_path(group)) {
    int step = amount - got;
    for (int to = sink(); to != group; to = came_from_[to]) step = std::min(step, room(came_from_[to], to));
    for (int to = sink(); to != group; to = came_from_[to]) {
      room(came_from_[to], to) -= step;
      room(to, came_from_[to]) += step;
    }
    got += step;
  }
  return got;
}

}  // namespace gpuseat::placement
