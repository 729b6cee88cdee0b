#include "engine/seat_pool.h"

#include <deque>

#include "base/error.h"
#include "engine/seat_for.h"
#include "launch/attachment.h"
#include "ledger/cards.h"
#include "placement/nearness.h"
#include "placement/seat_environment.h"
#include "placement/seat_mask.h"
#include "placement/seat_sync.h"
#include "placement/shares.h"
#include "placement/sharing.h"
#include "placement/tiles.h"

namespace gpuseat::engine {

SeatPool::SeatPool(Options options, const Environment& env, ledger::Kind kind, const Strings& command,
                   const Strings& held)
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
  if (!held.empty())
    dropped_ = filtered(all_cards(), [&](int card) { return !without(names_of(card), held).empty(); });
  loads_.resize(node.gpus.size() + 1);
  for (const Gpu& gpu : node.gpus) at_start_.push_back(gauge_.read(gpu.uuid));

  entry_.open(whole_, command);
  launch::mark_within(whole_.env, entry_.entry().id);
  // Entered before it looks, so that of two batches that start together at least one sees the other.
  ledger::Entry nothing_yet;
  nothing_yet.stage = ledger::Stage::kHolding;
  entry_.write(entry_with(nothing_yet));
  look_at_ledger();
  launch_ =
      units_ == all_units_ ? whole_ : forecast(capacity_for(card_count(), options), card_count(), options);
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

void SeatPool::take_back(int card) {
  std::erase(dropped_, card);
  if (loads_[card] == 0) at_start_[card] = gauge_.read(whole_.plan.node.gpus[card].uuid);
  entry_.write(entry_with(entry_.entry()));
  look_at_ledger();
}

Ints SeatPool::all_cards() const {
  Ints cards;
  for (const Seat& seat : whole_.plan.seats) cards.push_back(card_of(seat));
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

int SeatPool::cards_each(const Options& options) const {
  return std::max(options.gpus_per_rank.value_or(1) / std::max(length(whole_.plan.seats.front().gpus), 1), 1);
}

admit::Capacity SeatPool::capacity_for(int at_once, const Options& options) const {
  const Plan& whole = whole_.plan;
  const Node& node = whole.node;
  // With fewer tasks than cards, they go to those that others use least.
  Ints order = first_numbers(card_count());
  const auto load = [&](int at) {
    return has_gpus() ? ledger::load_on(units_[at].cards.front(), others_) : 0;
  };
  std::stable_sort(order.begin(), order.end(), [&](int one, int other) { return load(one) < load(other); });
  order.resize(std::min(at_once * cards_each(options), card_count()));
  IdSet spare = units_ == all_units_ ? whole.allocation.cores.pool : IdSet();
  for (const ledger::Unit& unit : units_) spare |= unit.cpus;
  for (const int at : order) spare = spare - units_[at].cpus;
  admit::Capacity capacity;
  for (const int at : order) {
    capacity.cards.push_back({.id = cards_[at],
                              .memory_mib = free_mib(cards_[at]),
                              .cores = nearest_cores(whole, cards_[at], units_[at].cpus),
                              .usual_tasks = divide_up(at_once, length(order))});
  }
  // The cores that no card in use has are dealt out among them.
  std::vector<Ints> offers;
  for (const int at : order)
    offers.push_back(
        nearest_cores(whole, cards_[at],
                      options.near_cores_only ? spare & placement::near_cpus(node, {cards_[at]}) : spare));
  IdSet dealt;
  for (bool gave = true; std::exchange(gave, false);) {
    for (int card = 0; card < length(offers); ++card) {
      const auto core = std::ranges::find_if_not(offers[card], [&](int one) { return dealt.has(one); });
      if (core == offers[card].end()) continue;
      capacity.cards[card].cores.push_back(*core);
      dealt.add(*core);
      gave = true;
    }
  }
  return capacity;
}

Launch SeatPool::forecast(const admit::Capacity& capacity, int at_once, const Options& options) const {
  Launch next = whole_;
  Plan& plan = next.plan;
  plan.options = options;
  plan.options.profile.reset();
  plan.options.visible = whole_.plan.options.visible;
  plan.remarks = {};
  plan.daemons.clear();
  plan.seats.clear();
  Allocation& allocation = plan.allocation;
  allocation.ranks = at_once;
  if (allocation.cores.keep) allocation.cores.kept.assign(at_once, allocation.cores.pool);
  const auto is_left_out = [&](const OwnedGpu& gpu) {
    return std::ranges::none_of(units_, [&](const ledger::Unit& unit) {
      return holds(unit.cards, ledger::card_name(plan.node, gpu.at));
    });
  };
  if (std::erase_if(allocation.gpus.gpus, is_left_out) > 0) allocation.gpus.as_inherited = false;
  placement::split_into_tiles(plan.node, options, allocation, plan.remarks);

  admit::Demand demand{.cores = options.cores_per_rank.value_or(0)};
  demand.cards = cards_each(options);
  std::deque<admit::Grant> grants;
  admit::Grants held;
  for (int task = 0; task < at_once; ++task) {
    const auto grant = admit::admit(demand, {}, held, capacity, admit::Backfill::kWithoutDelay, 0).grant;
    if (!grant) {
      throw Error(
          sformat("--cores-per-rank {} for {} needs more than the {} that the job has here",
                  options.cores_per_rank.value_or(1), counted(at_once, "task"), counted(cores(), "core")),
          "ask for fewer, or leave it out for an equal part");
    }
    held.push_back(&grants.emplace_back(*grant));
    plan.seats.push_back(seat_for(*grant, whole_.plan));
  }
  deal_tiles(plan);
  placement::plan_sharing(plan, next.env);
  placement::check_environment(plan, next.env);
  locate_daemons(next);
  return next;
}

Warnings SeatPool::arrange(int at_once, const Options& options) {
  admit::Capacity capacity = capacity_for(at_once, options);
  Launch next = forecast(capacity, at_once, options);
  // Even an idle server keeps the driver awake, which would flatter what is measured without MPS.
  if (next.plan.daemons.empty() && std::ranges::max(loads_) == 0) leave_daemons(true);
  attach(next, first_numbers(at_once));
  capacity_ = std::move(capacity);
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

const Seat* SeatPool::usual_seat(int card) const {
  const auto found = std::ranges::find_if(plan().seats, [&](const Seat& seat) { return is_on(seat, card); });
  return found == plan().seats.end() ? nullptr : &*found;
}

bool SeatPool::is_on(const Seat& seat, int card) const {
  const std::vector<Gpu>& gpus = plan().node.gpus;
  const int own = card_of(seat);
  return own == card || (gpus[own].vendor == Vendor::kIntel && own >= length(whole_.plan.node.gpus) &&
                         gpus[own].index == gpus[card].index);
}

Environment SeatPool::environment_for(const Strings& names) const {
  const auto is_named = [&](int card) { return names.empty() || without(names_of(card), names).empty(); };
  Plan plan = whole_.plan;
  plan.seats = {seat_for({{}, filtered(cards_, is_named)}, whole_.plan)};
  Environment env = whole_.env;
  rank::leave_launch(env);
  EnvironmentChanges mask;
  placement::add_mask(plan, plan.seats.front(), {}, env, mask);
  env.apply(mask);
  return env;
}

std::string SeatPool::labels_of(const Ints& cards) const {
  return whole_.plan.node.gpu_labels(seat_for({{}, cards}, whole_.plan).gpus);
}

void SeatPool::let_float(int card, exec::Program& program) const {
  const auto found = std::ranges::find(capacity_.cards, card, &admit::Card::id);
  if (found == capacity_.cards.end() || program.binding.cpus.empty() ||
      (!plan().options.may_outnumber_cores && found->usual_tasks <= length(found->cores)))
    return;
  admit::Grant all{{}, {card}};
  for (const int core : found->cores) all.cores.add(core);
  const Seat seat = seat_for(all, whole_.plan);
  program.binding.cpus = seat.cpus;
  if (!program.binding.numa.empty()) program.binding.numa = seat.numa;
  program.env.set("GPUSEAT_SEAT_CPUS", seat.cpu_list());
}

std::string SeatPool::daemon_of(int card) const {
  const Seat* seat = usual_seat(card);
  return seat == nullptr || seat->daemon < 0 ? "" : plan().daemons[seat->daemon].directory;
}

SeatPool::Seated SeatPool::occupy(const admit::Grant& grant) {
  Seated seated{launch_};
  std::vector<Seat>& seats = seated.launch.plan.seats;
  Seat seat = seat_for(grant, whole_.plan);
  // It takes the place of a usual task on its card, so that the others still say who shares what.
  const auto is_its_place = [&](int index) {
    return index >= size() || (!grant.cards.empty() && is_on(seats[index], grant.cards.front()));
  };
  while (occupied_.contains(seated.index) || !is_its_place(seated.index)) ++seated.index;
  const Seat* usual = grant.cards.empty()     ? nullptr
                      : seated.index < size() ? &seats[seated.index]
                                              : usual_seat(grant.cards.front());
  // A client has only one daemon.
  const auto has_same_daemon = [&](int card) { return daemon_of(card) == daemon_of(grant.cards.front()); };
  if (usual != nullptr && std::ranges::all_of(grant.cards, has_same_daemon)) {
    const bool is_usual =
        grant.cards.size() == 1 && grant.demand.fraction == 0 && grant.demand.processes == 1;
    seat.daemon = usual->daemon;
    if (is_usual) seat.gpus = usual->gpus;
    if (is_usual || !plan().options.auto_share) seat.share = usual->share;
  }
  seats.resize(std::max(size(), seated.index + 1));
  // Its threads are its part of what the scheduler granted.
  seated.launch.plan.allocation.ranks = std::clamp(cores() / std::max(seat.cores, 1), 1, size());
  seats[seated.index] = std::move(seat);
  occupied_.insert(seated.index);
  for (const int card : grant.cards) ++loads_[card];
  return seated;
}

void SeatPool::vacate(const admit::Grant& grant, int index) {
  occupied_.erase(index);
  for (const int card : grant.cards) --loads_[card];
}

}  // namespace gpuseat::engine
