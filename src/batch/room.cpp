#include "batch/room.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::batch {

Room::Room(Options options, const Environment& env) {
  if (!options.map_gpu.empty())
    throw Error("--map-gpu is for the ranks of one job", "narrow the GPUs with --gpus");
  options.ranks.reset();
  options.profile.reset();
  first_ = launch_ = launch::prepare(options, env, launch::Purpose::kWholeNode);

  if (plan().allocation.own_rank) {
    throw Error(
        sformat("{} copies were started on this node, and each would take all of it", launch_.who.size),
        "start one on each node");
  }
  cards_ = size();
  loads_.resize(plan().node.gpus.size() + 1);
  for (const Gpu& gpu : plan().node.gpus) at_start_.push_back(gauge_.read(gpu.uuid));
}

int Room::cores() const { return std::max(plan().node.cores_touching(plan().allocation.cores.pool), 1); }

int Room::client_limit() const {
  const Options& options = first_.plan.options;
  int limit = kMostRanks / cards_;
  if (options.mps == MpsMode::kOff || !(plan().mps.control_program || plan().mps.foreign)) return limit;
  const auto connections =
      options.connections ? options.connections : launch_.env.number(placement::kConnectionsVariable);
  for (const int at : plan().allocation.gpus.positions()) {
    const Gpu& gpu = plan().node.gpus[at];
    if (gpu.vendor == Vendor::kNvidia)
      limit = std::min(limit, placement::client_limit(gpu, plan().node.cuda_version, connections));
  }
  return limit;
}

std::optional<int> Room::fitting(std::int64_t task_mib) const {
  std::optional<int> fewest;
  for (const int gpu : plan().allocation.gpus.positions()) {
    if (!at_start_[gpu]) continue;
    const auto fit =
        static_cast<int>(std::min<std::int64_t>(at_start_[gpu]->free_mib / task_mib, kMostRanks));
    fewest = std::min(fit, fewest.value_or(fit));
  }
  return fewest;
}

std::int64_t Room::memory_per_task() const {
  std::int64_t most = 0;
  for (const int gpu : plan().allocation.gpus.positions()) {
    const auto now = at_start_[gpu] ? gauge_.read(plan().node.gpus[gpu].uuid) : std::nullopt;
    if (now) most = std::max(most, (at_start_[gpu]->free_mib - now->free_mib) / std::max(loads_[gpu], 1));
  }
  return most;
}

Strings Room::arrange(int seats, const Options& options) {
  Options wanted = options;
  wanted.profile.reset();
  if (has_gpus()) wanted.gpus_per_rank = wanted.gpus_per_rank.value_or(1);
  launch::Launch next = launch::reseat(first_, seats, wanted);
  // Even an idle server keeps the driver awake, which would flatter what is measured without MPS.
  if (next.plan.daemons.empty()) launch::detach(launch_);
  launch::attach(next, first_numbers(seats));
  launch_ = std::move(next);

  after_arranging_();
  ++arrangement_;
  taken_.assign(seats, false);
  capacities_.assign(loads_.size(), 0);
  for (const Seat& seat : plan().seats) ++capacities_[card_of(seat.gpus)];
  Strings warnings = texts_of(first_.plan.remarks.warnings);
  append(warnings, texts_of(plan().remarks.all_warnings()));
  const int said = length(said_);
  for (const std::string& warning : warnings) intern(said_, warning);
  return {said_.begin() + said, said_.end()};
}

std::optional<int> Room::free_seat(const std::function<bool(const Seat&)>& allowed) const {
  std::optional<int> best;
  for (int seat = 0; seat < size(); ++seat) {
    // Tasks from an earlier arrangement hold no seat, but still count on their card.
    const int card = card_of(plan().seats[seat].gpus);
    if (taken_[seat] || loads_[card] >= capacities_[card] ||
        (best && loads_[card] >= tasks_on(plan().seats[*best].gpus)))
      continue;
    if (allowed(plan().seats[seat])) best = seat;
  }
  return best;
}

Room::Sitting Room::sit(int seat) {
  taken_[seat] = true;
  ++loads_[card_of(plan().seats[seat].gpus)];
  return {seat, arrangement_, plan().seats[seat].gpus};
}

void Room::leave(const Sitting& sitting) {
  if (sitting.arrangement == arrangement_) taken_[sitting.seat] = false;
  --loads_[card_of(sitting.gpus)];
}

}  // namespace gpuseat::batch
