#include "engine/seat_pool.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "ledger/cards.h"
#include "placement/seat_sync.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::engine {

SeatPool::SeatPool(Options options, const Environment& env, ledger::Kind kind, const Strings& command)
    : kind_(kind) {
  if (!options.map_gpu.empty())
    throw Error("--map-gpu is for the ranks of one job", "narrow the GPUs with --gpus");
  options.ranks.reset();
  options.profile.reset();
  options.cores_per_rank.reset();
  whole_ = prepare(options, env, launch::Purpose::kWholeNode);
  if (whole_.plan.allocation.own_rank) {
    throw Error(
        sformat("{} copies were started on this node, and each would take all of it", whole_.who.size),
        "start one on each node");
  }
  const Node& node = whole_.plan.node;
  for (const Seat& seat : whole_.plan.seats)
    all_units_.push_back({ledger::card_names(node, seat.gpus), seat.cpus});
  loads_.resize(node.gpus.size() + 1);
  for (const Gpu& gpu : node.gpus) at_start_.push_back(gauge_.read(gpu.uuid));

  entry_.open(whole_, command);
  launch::mark_within(whole_.env, entry_.entry().id);
  // Entered before it looks, so that of two batches that start together at least one sees the other.
  ledger::Entry nothing_yet;
  nothing_yet.stage = ledger::Stage::kHolding;
  entry_.write(entry_with(nothing_yet));
  look_at_ledger();
  launch_ = units_ == all_units_ ? whole_ : plan_seats(card_count(), options);
}

ledger::Entry SeatPool::entry_with(ledger::Entry entry) const {
  entry.kind = kind_;
  Ints firsts;
  for (const Seat& seat : whole_.plan.seats) {
    if (!seat.gpus.empty() && !holds(dropped_, card_of(seat))) firsts.push_back(card_of(seat));
  }
  if (kind_ == ledger::Kind::kBatch) ledger::name_cards(entry, whole_.plan.node, firsts);
  entry.narrowing.cpus = whole_.plan.allocation.cores.pool;
  return entry;
}

bool SeatPool::look_at_ledger() {
  if (entry_.is_missing()) entry_.write(entry_.entry());
  others_ = entry_.others();
  std::vector<ledger::Unit> units;
  for (int seat = 0; seat < length(all_units_); ++seat) {
    if (!holds(dropped_, card_of(whole_.plan.seats[seat]))) units.push_back(all_units_[seat]);
  }
  const auto is_heeded = [&](const ledger::Entry& other) {
    return ledger::can_leave_out_cards(whole_.plan) &&
           (other.kind != ledger::Kind::kBatch || kind_ == ledger::Kind::kBatch);
  };
  units = ledger::divide_among_batches(entry_.entry(), units, filtered(others_, is_heeded), whole_.plan.node);
  cards_.clear();
  for (int seat = 0; seat < length(all_units_); ++seat) {
    if (std::ranges::count(units, all_units_[seat].cards, &ledger::Unit::cards) > 0)
      cards_.push_back(card_of(whole_.plan.seats[seat]));
  }
  return std::exchange(units_, units) != units;
}

bool SeatPool::drop(int card) {
  if (holds(dropped_, card)) return true;
  if (length(dropped_) + 1 >= length(all_units_)) return false;
  dropped_.push_back(card);
  ledger::Entry entry = entry_with(entry_.entry());
  if (const int at = position(entry.taken, ledger::card_name(whole_.plan.node, card)); at >= 0) {
    entry.taken.erase(entry.taken.begin() + at);
    entry.loads.erase(entry.loads.begin() + at);
  }
  entry_.write(entry);
  look_at_ledger();
  return true;
}

std::vector<std::pair<int, Strings>> SeatPool::cards_not_dropped() const {
  std::vector<std::pair<int, Strings>> cards;
  for (int seat = 0; seat < length(all_units_); ++seat) {
    if (const int card = card_of(whole_.plan.seats[seat]); !holds(dropped_, card))
      cards.emplace_back(card, all_units_[seat].cards);
  }
  return cards;
}

int SeatPool::cores() const {
  IdSet cpus;
  for (const ledger::Unit& unit : units_) cpus |= unit.cpus;
  return std::max(
      whole_.plan.node.cores_touching(units_ == all_units_ ? whole_.plan.allocation.cores.pool : cpus), 1);
}

int SeatPool::client_limit() const {
  const Plan& whole = whole_.plan;
  int limit = kMostRanks / card_count();
  if (whole.options.mps == MpsMode::kOff || !(whole.mps.control_program || whole.mps.foreign)) return limit;
  const auto connections = whole.options.connections ? whole.options.connections
                                                     : whole_.env.number(placement::kConnectionsVariable);
  const int batches = std::ranges::max(units_, {}, &ledger::Unit::batches).batches;
  for (const int at : whole.allocation.gpus.positions()) {
    const Gpu& gpu = whole.node.gpus[at];
    if (gpu.vendor == Vendor::kNvidia)
      limit = std::min(limit, std::max(placement::client_limit(gpu, whole.node.cuda_version, connections) /
                                           batches / contexts_each_,
                                       1));
  }
  return limit;
}

bool SeatPool::can_pass_cores(const Options& options) const {
  const Plan& whole = whole_.plan;
  return has_gpus() && whole.node.gpus[cards_.front()].vendor == Vendor::kNvidia &&
         options.mps != MpsMode::kOff && (whole.mps.control_program || whole.mps.foreign) &&
         options.sync != SyncMode::kSpin && !options.cores_per_rank &&
         placement::sync_obstacle(whole, {}, whole_.env).empty();
}

int SeatPool::seats_by_cores(const Options& options) const {
  return std::max(cores() / options.cores_per_rank.value_or(1) / card_count(), 1);
}

int SeatPool::most_by_cores(const Options& options) const {
  // No more clients than these have been seen to pay where they share cores.
  constexpr int kMostPastCores = 32;
  constexpr int kMostPerCore = 8;
  const int own = seats_by_cores(options);
  return can_pass_cores(options) ? std::max(own, std::min(kMostPastCores, kMostPerCore * own)) : own;
}

Ints SeatPool::safe_shares() const {
  const Node& node = whole_.plan.node;
  return filtered(placement::candidate_shares(node.gpus[cards_.front()]), [&](int share) {
    return std::ranges::all_of(all_gpus(),
                               [&](int at) { return placement::share_is_safe(node.gpus[at], share); });
  });
}

std::optional<std::int64_t> SeatPool::free_mib(int card) const {
  return has_gpus() && at_start_[card] ? std::optional(at_start_[card]->free_mib) : std::nullopt;
}

std::optional<int> SeatPool::fitting(int card, std::int64_t task_mib) const {
  const auto free = free_mib(card);
  if (!free) return std::nullopt;
  return static_cast<int>(std::min<std::int64_t>(*free / task_mib, kMostRanks));
}

std::int64_t SeatPool::memory_per_task() const {
  std::int64_t most = 0;
  for (const int card : has_gpus() ? cards_ : Ints()) {
    const auto now = at_start_[card] ? gauge_.read(whole_.plan.node.gpus[card].uuid) : std::nullopt;
    if (now) most = std::max(most, (at_start_[card]->free_mib - now->free_mib) / std::max(loads_[card], 1));
  }
  return most;
}

bool SeatPool::is_lost(int card) const {
  const auto is_its_seat = [&](const Seat& seat) { return card_of(seat) == card; };
  const auto seat = std::ranges::find_if(whole_.plan.seats, is_its_seat);
  return seat != whole_.plan.seats.end() && std::ranges::any_of(seat->gpus, [&](int gpu) {
           return gauge_.is_lost(whole_.plan.node.gpus[gpu].uuid);
         });
}

bool SeatPool::has_mps_neighbours(int card) const {
  return has_gpus() && std::ranges::any_of(entry_.others(), [&](const ledger::Entry& other) {
           return other.user == entry_.entry().user && (other.under_mps || other.part) &&
                  holds(other.taken, ledger::card_name(whole_.plan.node, card));
         });
}

Launch SeatPool::plan_seats(int seats, Options options) const {
  options.profile.reset();
  if (has_gpus()) options.gpus_per_rank = options.gpus_per_rank.value_or(1);
  const Node& node = whole_.plan.node;
  Launch from = whole_;
  IdSet cpus;
  Strings cards;
  for (const ledger::Unit& unit : units_) {
    cpus |= unit.cpus;
    append(cards, unit.cards);
  }
  const auto leave_out = [&](const std::function<bool(const std::string&)>& unwanted) {
    for (const int gpu : whole_.plan.allocation.gpus.positions()) {
      if (unwanted(ledger::card_name(node, gpu)))
        options.exclude_gpus.push_back(launch::option_word(node.gpus[gpu]));
    }
  };
  CoreAllocation& cores = from.plan.allocation.cores;
  if (units_ != all_units_) {
    leave_out([&](const std::string& card) { return !holds(cards, card); });
    if (!cores.keep && node.cores_touching(cpus) >= seats * options.cores_per_rank.value_or(0))
      cores.pool = cores.common = cpus;
  }
  Launch next = reseat(from, seats, options);
  if (seats >= card_count() || others_.empty()) return next;
  // With fewer seats than cards, they go to the cards that others use least.
  const Strings busier = ledger::keep_apart(next.plan, others_).left_out;
  leave_out([&](const std::string& card) { return holds(busier, card); });
  return busier.empty() ? next : reseat(from, seats, options);
}

Warnings SeatPool::arrange(int seats, const Options& options) {
  Launch next = plan_seats(seats, options);
  // Even an idle server keeps the driver awake, which would flatter what is measured without MPS.
  if (next.plan.daemons.empty() && std::ranges::max(loads_) == 0) leave_daemons(true);
  attach(next, first_numbers(seats));
  launch_ = std::move(next);
  for (const Daemon& daemon : plan().daemons) {
    if (!daemon.foreign) daemons_[daemon.directory] = daemon.serves;
  }
  entry_.write(entry_with(ledger::entry_for(plan())));

  after_arranging_();
  Warnings warnings = whole_.plan.remarks.warnings;
  append(warnings, plan().remarks.all_warnings());
  // Another batch leaves this one's cards as soon as its tasks there have ended.
  const auto stays = [&](const ledger::Entry& other) {
    return other.kind != ledger::Kind::kBatch || kind_ != ledger::Kind::kBatch || units_.front().batches > 1;
  };
  if (!whole_.who.inside_seat) append(warnings, ledger::clashes(entry_.entry(), filtered(others_, stays)));
  const int said = length(said_);
  for (const Warning& warning : warnings) intern(said_, warning);
  return {said_.begin() + said, said_.end()};
}

Strings SeatPool::leave_daemons(bool all) {
  Strings left;
  std::erase_if(daemons_, [&](const auto& daemon) {
    const auto is_needed = [&](int gpu) { return holds(cards_, gpu) || loads_[gpu] > 0; };
    if (!all && std::ranges::any_of(daemon.second, is_needed)) return false;
    keepers_for(launch_).leave(daemon.first);
    left.push_back(daemon.first);
    return true;
  });
  return left;
}

Seat SeatPool::joined_seat(const Ints& seats, const Ints& cards) const {
  Seat joined = plan().seats[seats.front()];
  if (seats.size() == 1 && cards.size() == 1) return joined;
  joined.gpus.clear();
  for (const int number : seats) {
    const Seat& seat = plan().seats[number];
    joined.cpus |= seat.cpus;
    joined.numa |= seat.numa;
    if (!holds(cards, card_of(seat))) continue;
    joined.near_cpus |= seat.near_cpus;
    for (const int gpu : seat.gpus) intern(joined.gpus, gpu);
    // A client has only one daemon, and these cards are all its own.
    if (seat.daemon != joined.daemon) joined.daemon = -1;
  }
  if (cards.empty()) joined.daemon = -1;
  if (joined.daemon < 0 || (plan().options.auto_share && seats.size() > 1)) joined.share.reset();
  joined.cores = plan().node.cores_touching(joined.cpus);
  joined.near_cores = plan().node.cores_touching(joined.near_cpus);
  return joined;
}

Launch SeatPool::with_joined_seat(const Ints& seats, const Ints& cards) const {
  Launch launch = launch_;
  launch.plan.seats[seats.front()] = joined_seat(seats, cards);
  // Its threads are as many seats' part of what the scheduler granted.
  launch.plan.allocation.ranks = std::max(size() / length(seats), 1);
  return launch;
}

}  // namespace gpuseat::engine
