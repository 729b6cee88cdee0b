#include "placement/nic_choice.h"

#include <climits>

#include "placement/nearness.h"

namespace gpuseat::placement {
namespace {

Ints nearest_nics(const Node& node, const Distances& from_nics, const Attachment& place) {
  const Ints cores = filtered(first_numbers(length(node.cores)),
                              [&](int core) { return node.cores[core].cpus.intersects(place.near_cpus); });
  std::vector<std::pair<int, int>> remoteness;
  for (int nic = 0; nic < length(node.nics); ++nic) {
    int distance = node.nics[nic].at.near_cpus.intersects(place.near_cpus) ? 0 : INT_MAX;
    for (const int core : cores) distance = std::min(distance, from_nics[nic][core]);
    remoteness.emplace_back(distance, -shared_bridges(node.nics[nic].at, place));
  }
  const auto least = *std::min_element(remoteness.begin(), remoteness.end());
  return filtered(first_numbers(length(node.nics)), [&](int nic) { return remoteness[nic] == least; });
}

}  // namespace

void choose_nics(const Node& node, std::vector<Seat>& seats) {
  if (node.nics.empty()) return;
  Distances from_nics;
  for (const Nic& nic : node.nics) from_nics.push_back(distances_to(node, nic.at.near_cpus, node.cores));
  std::vector<Ints> nearest;
  for (int rank = 0; rank < length(seats); ++rank) {
    const Seat& seat = seats[rank];
    const bool as_before = rank > 0 && seat.gpus == seats[rank - 1].gpus &&
                           (!seat.gpus.empty() || seat.numa == seats[rank - 1].numa);
    nearest.push_back(as_before ? nearest.back()
                                : nearest_nics(node, from_nics,
                                               seat.gpus.empty() ? Attachment{"", seat.cpus, {}}
                                                                 : node.gpus[seat.gpus.front()].at));
  }
  // Seats with less choice go first, so that the others can even out the load.
  Ints order = first_numbers(length(seats));
  std::stable_sort(order.begin(), order.end(),
                   [&](int one, int other) { return nearest[one].size() < nearest[other].size(); });
  Ints uses(node.nics.size());
  for (const int rank : order) {
    seats[rank].nic = *std::min_element(nearest[rank].begin(), nearest[rank].end(),
                                        [&](int one, int other) { return uses[one] < uses[other]; });
    ++uses[seats[rank].nic];
  }
}

bool is_far(const Nic& nic, const Gpu& gpu) {
  return !gpu.at.near_cpus.empty() && !nic.at.near_cpus.empty() &&
         !nic.at.near_cpus.intersects(gpu.at.near_cpus);
}

void remark_on_far_nics(Plan& plan) {
  Ints gpus;
  for (const int rank : plan.known_ranks()) {
    const Seat& seat = plan.seats[rank];
    if (seat.nic >= 0 && !seat.gpus.empty() &&
        is_far(plan.node.nics[seat.nic], plan.node.gpus[seat.gpus.front()]))
      intern(gpus, seat.gpus.front());
  }
  if (gpus.empty()) return;
  const std::string cause = sformat("no network card is near GPU {}", plan.node.gpu_labels(gpus));
  plan.remarks.reasons.push_back(cause + ", so its seats name the least far one");
  if (plan.options.point_ucx) {
    plan.remarks.warnings.push_back({"far-nic", cause + ", and --nic auto keeps UCX to one far card",
                                     "leave it out, so that UCX may use them all"});
  }
}

}  // namespace gpuseat::placement
