#include "batch/node_slots.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "launch/environment.h"
#include "launch/seat.h"
#include "placement/seat_environment.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::batch {
namespace {

using engine::SeatPool;

/// Where tasks state their sizes, unless their ranks or parts need more.
constexpr int kMostSeatsPerCard = 16;
constexpr std::int64_t kSmallestTaskMib = 600;  // a CUDA context, and little else
/// Each running task has its claim and its reaper's channel.
constexpr int kDescriptorsPerTask = 2;
constexpr int kSpareDescriptors = 12;

}  // namespace

Demand demand_of(const Journal& journal) {
  Demand demand;
  for (int task = 0; task < journal.tasks().size(); ++task) {
    if (is_final(journal.state(task).outcome)) continue;
    ++demand.tasks;
    const Needs needs = journal.tasks().needs(task);
    const int ranks = divide_up(needs.ranks.value_or(1), needs.gpus > 1 ? static_cast<int>(*needs.gpus) : 1);
    demand.states_sizes = demand.states_sizes || needs.says_size();
    demand.most_ranks = std::max(demand.most_ranks, ranks);
    if (needs.gpus > 0) demand.least_part = std::min(demand.least_part, *needs.gpus);
    demand.shares_gpus = demand.shares_gpus || (needs.gpus != 0 && (ranks > 1 || needs.gpus < 1));
  }
  return demand;
}

NodeSlots::NodeSlots(SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
                     const Demand& demand, launch::Say say)
    : pool_(pool),
      seating_(std::move(seating)),
      options_(options),
      reserved_(std::move(reserved)),
      say_(std::move(say)),
      demand_(demand),
      per_card_(options.per_gpu) {
  if (options.per_gpu && !pool.has_gpus())
    throw Error("--per-gpu is given, and there is no GPU", "use --slots to run on cores");
  if (options.task_mib && !fitting(pool.cards().front(), *options.task_mib))
    say_("warning",
         "no driver says how much GPU memory there is, so --task-mem limits nothing; set --slots or "
         "--per-gpu");
  leave_out_unusable_cards();
  if (!per_card_ && !options.automatic && seating_.profile &&
      pool.has_gpus() != seating_.profile->gpu_model.empty())
    per_card_ = seating_.profile->per_gpu;
  if (const auto warning = placement::profile_warning(pool.plan(), seating_.profile)) warn_once(*warning);
  if (!demand.shares_gpus && seating_.mps == MpsMode::kAuto && !seating_.share &&
      !seating_.memory_limit_mib && pool.plan().daemons.empty())
    seating_.mps = MpsMode::kOff;
  if (!per_card_ && !options.slots && pool.has_gpus() && !demand.states_sizes) begin_steering();
  most_tasks_ = std::max((os::DescriptorLimit::left() - kSpareDescriptors) / kDescriptorsPerTask, 1);
  if (most_tasks_ < std::min(demand.tasks, options.slots.value_or(per_card_.value_or(most_by_cores()) *
                                                                  pool.card_count()))) {
    warn_once({"few-descriptors",
               sformat("the limit on open files leaves room for {} at once", counted(most_tasks_, "task")),
               "raise it with `ulimit -n`"});
  }
  if (options.slots) most_tasks_ = std::min(most_tasks_, *options.slots);
  arrange();
}

void NodeSlots::begin_steering() {
  largest_task_mib_ = kSmallestTaskMib;
  // The parts of a card share one server's clients, so each keeps to a task on each of its cores.
  if (reserved_.memory_mib && seating_.sync == SyncMode::kAuto) seating_.sync = SyncMode::kSpin;
  const bool chooses_share = seating_.auto_share && seating_.mps != MpsMode::kOff &&
                             pool_.plan().node.gpus[pool_.cards().front()].vendor == Vendor::kNvidia;
  const Steering& steering = steering_.emplace(
      pool_, seating_, demand_.tasks, chooses_share ? pool_.safe_shares() : Ints(),
      [this](int card) { return std::min(most_on(card), caps_.most_on(card).value_or(kMostRanks)); });
  // The first tasks must yield too, or they would keep their cores from the later ones.
  seating_.may_outnumber_cores = steering.passes_cores();
}

/// Seats change only when a task can start in one.
void NodeSlots::follow_steering() {
  if (!steering_ || steering_->most_started() == steered_seats_) return;
  const auto has_room = [&](int card) { return pool_.tasks_on(card) < steering_->of(card).setting().count; };
  if (std::ranges::any_of(pool_.cards(), has_room)) arrange();
}

int NodeSlots::size() const {
  int steered = 0;
  for (const int card : pool_.cards())
    steered += steering_ ? steering_->of(card).setting().count : kMostRanks;
  return std::min({pool_.size(), most_tasks_, steered});
}

void NodeSlots::warn_once(const Warning& warning) {
  if (const int known = length(warned_); intern(warned_, warning.id + warning.remedy) == known)
    say_("warning", warning.text());
}

void NodeSlots::leave_out_unusable_cards() {
  const std::int64_t least = options_.task_mib.value_or(kSmallestTaskMib);
  const auto is_unusable = [&](int card) { return pool_.is_lost(card) || fitting(card, least) == 0; };
  const auto cards = pool_.cards_not_dropped();
  if (std::ranges::all_of(cards, [&](const auto& card) { return is_unusable(card.first); })) {
    if (pool_.is_lost(cards.front().first))
      throw Error("the driver has lost the GPU", "see `gpuseat doctor`");
    if (options_.task_mib)
      throw Error("--task-mem is more than a GPU has free",
                  "lower it, or wait for the memory with --reserve");
    return;
  }
  for (const auto& [card, names] : cards) {
    if (!is_unusable(card) || !pool_.drop(card)) continue;
    say_(
        "warning",
        pool_.is_lost(card)
            ? sformat("the driver has lost GPU {}, so it gets no tasks; see `gpuseat doctor`", label_of(card))
            : sformat(
                  "GPU {} has less than {} MiB free, so it gets no tasks; `gpuseat top` shows who uses it",
                  label_of(card), least));
  }
}

std::optional<int> NodeSlots::fitting(int card, std::int64_t task_mib) const {
  const auto fit = pool_.fitting(card, task_mib);
  if (!reserved_.memory_mib) return fit;
  return std::min(fit.value_or(kMostRanks), static_cast<int>(*reserved_.memory_mib / task_mib));
}

int NodeSlots::most_on(int card) const {
  const std::int64_t task_mib = options_.task_mib.value_or(largest_task_mib_);
  const int fit = task_mib > 0 ? fitting(card, task_mib).value_or(kMostRanks) : kMostRanks;
  return std::clamp(fit, 1, kMostRanks);
}

int NodeSlots::most_on_any() const {
  int most = 1;
  for (const int card : pool_.cards()) most = std::max(most, most_on(card));
  return std::min(most, pool_.client_limit());
}

int NodeSlots::seats_for_equal_tasks() {
  const int cards = pool_.card_count();
  if (steering_) steered_seats_ = steering_->most_started();
  // A second seat brings MPS, which a task that already runs could not join.
  const int steered = std::max(steered_seats_, seating_.may_outnumber_cores ? 2 : 1);
  const int chosen = std::min(steering_ ? steered : most_by_cores(), most_on_any());
  const int asked = options_.slots.value_or(per_card_.value_or(chosen) * cards);
  const auto room_at = [&](int each) {
    int room = 0;
    for (const int card : pool_.cards()) room += std::min(each, most_on(card));
    return room;
  };
  // Seats are dealt evenly, so where one card takes fewer tasks than its part of --slots, all get more seats.
  int each = std::min(divide_up(asked, cards), most_on_any());
  const bool is_uneven = room_at(each) < each * cards;
  while (options_.slots && room_at(each) < asked && each < most_on_any()) ++each;
  const int wanted = std::min(asked, demand_.tasks);
  if ((options_.slots || per_card_) && room_at(each) < asked) {
    warn_once({"slots-capped",
               sformat("{} slots are more than fit, so {} are used and the other tasks queue", asked,
                       room_at(each)),
               each < pool_.client_limit() || is_uneven ? "--task-mem allows no more"
                                                        : "MPS takes no more clients"});
  }
  return is_uneven && wanted > cards ? each * cards : std::min({each * cards, wanted, most_tasks_});
}

int NodeSlots::seats_for_mixed_tasks() const {
  const int cores = most_by_cores();
  // As many as leave the fewest cores over.
  const int by_cores = pool_.has_gpus() ? cores / divide_up(cores, kMostSeatsPerCard) : cores;
  const int asked = per_card_.value_or(divide_up(options_.slots.value_or(1), pool_.card_count()));
  const int each =
      std::max({by_cores, asked * demand_.most_ranks, static_cast<int>(std::lround(1 / demand_.least_part))});
  return std::min(each, pool_.client_limit()) * pool_.card_count();
}

void NodeSlots::arrange() {
  const int seats = demand_.states_sizes ? seats_for_mixed_tasks() : seats_for_equal_tasks();
  for (const Warning& warning : pool_.arrange(std::max(seats, 1), seating_)) say_("warning", warning.text());
  cards_changed_ = false;
  lay_out_room();
  for (const Daemon& daemon : pool_.plan().daemons) {
    if (daemons_.emplace(daemon.directory, daemon).second) faults_.look(daemon);
  }
  // Once tasks are clients, later ones must be too, or the two kinds would take turns.
  if (std::ranges::all_of(pool_.plan().seats, [](const Seat& seat) { return seat.daemon >= 0; }))
    seating_.mps = MpsMode::kOn;
}

void NodeSlots::lay_out_room() {
  const Plan& plan = pool_.plan();
  room_ = {.cores = pool_.cores(),
           .has_gpus = pool_.has_gpus(),
           .most_tasks = most_tasks_,
           .usual_mib = demand_.states_sizes ? options_.task_mib.value_or(kSmallestTaskMib) : 0,
           .core_for_each_rank = !per_card_ && !options_.slots,
           .arrangement = room_.arrangement + 1,
           .spreads = steering_.has_value()};
  std::map<int, Room::Card> cards;
  for (const Seat& seat : plan.seats) {
    const int id = SeatPool::card_of(seat);
    Room::Card& card = cards.try_emplace(id, Room::Card{.id = id, .mib = pool_.free_mib(id)}).first->second;
    if (reserved_.memory_mib)
      card.mib = std::min(card.mib.value_or(*reserved_.memory_mib), *reserved_.memory_mib);
    card.daemon = seat.daemon < 0 ? "" : plan.daemons[seat.daemon].directory;
    card.seats.push_back(length(room_.seat_cores));
    IdSet& cores = room_.seat_cores.emplace_back();
    for (int core = 0; (demand_.states_sizes || steering_) && core < length(plan.node.cores); ++core) {
      if (plan.node.cores[core].cpus.intersects(seat.cpus)) cores.add(core);
    }
  }
  for (auto& [id, card] : cards) room_.cards.push_back(std::move(card));
}

const Room& NodeSlots::room() {
  std::erase_if(room_.cards, [&](const Room::Card& card) {
    return holds(lost_, card.id) || !holds(pool_.cards(), card.id);
  });
  // Nothing times tasks of different sizes, and past about ten a card may get less done, not more.
  const int usual = pool_.has_gpus() ? std::min(most_by_cores(), kUsualPerCard) : most_by_cores();
  const int asked =
      per_card_.value_or(options_.slots ? divide_up(*options_.slots, pool_.card_count()) : usual);
  const int most_mixed = per_card_.value_or(
      options_.slots
          ? kMostRanks
          : std::max({usual, kUsualPerCard, static_cast<int>(std::lround(1 / demand_.least_part))}));
  for (Room::Card& card : room_.cards) {
    const int seats = length(card.seats);
    const int cap = caps_.most_on(card.id).value_or(kMostRanks);
    card.most_tasks = std::min(cap, demand_.states_sizes ? most_mixed : most_on(card.id));
    if (steering_) card.most_tasks = std::min(card.most_tasks, steering_->of(card.id).setting().count);
    // Fewer tasks than seats divide all the cores among them.
    card.usual_seats = std::max(seats / std::min(cap, demand_.states_sizes ? asked : seats), 1);
  }
  return room_;
}

Slot NodeSlots::slot_for(Holding holding) const {
  const Seat seat = pool_.joined_seat(holding.seats, holding.cards);
  const Plan& plan = pool_.plan();
  return {std::move(holding), plan.node.gpu_labels(seat.gpus),
          seat.daemon < 0 ? "" : plan.daemons[seat.daemon].directory};
}

exec::Program NodeSlots::occupy(Slot& slot, const Strings& command, const Progress& progress, double beside) {
  const Holding& holding = slot.holding;
  const int seat = holding.seats.front();
  std::optional<launch::Launch> joined;
  if (holding.seats.size() > 1 || holding.cards.size() != 1)
    joined = pool_.with_joined_seat(holding.seats, holding.cards);
  const launch::Launch& launch = joined ? *joined : pool_.launch();
  const programs::Needs needs = launch::needs_of(launch, command);
  const EnvironmentChanges sharing = demand_.states_sizes
                                         ? EnvironmentChanges()
                                         : sharing_for(launch.plan.seats[seat], progress.waiting, beside);
  exec::Program program = launch::program_in_seat(
      launch, seat, command, launch::program_environment(launch, seat, command, needs, sharing));
  for (const Warning& warning : placement::program_warnings(launch.plan, seat, launch.env, needs))
    warn_once(warning);
  for (const int card : holding.cards) pool_.task_came(card);
  if (needs.has(programs::kProfiles) && !std::exchange(has_profiler_, true)) watch_.reset();
  if (steering_) pool_.expect_contexts(needs.contexts());
  if (steering_) slot.mark = steering_->task_started(slot.card(), progress.now);
  ++running_;
  return program;
}

void NodeSlots::vacate(const Slot& slot, bool succeeded) {
  for (const int card : slot.holding.cards) pool_.task_left(card);
  if (succeeded) caps_.succeeded(slot.card());
  --running_;
}

std::map<pid_t, engine::GpuUse> NodeSlots::read_cards(const std::vector<pid_t>& firsts) {
  if (!pool_.has_gpus() || firsts.empty()) return {};
  if (!watch_) watch_.emplace(pool_.plan().node, pool_.all_gpus(), steering_ && !has_profiler_);
  return watch_->read(firsts);
}

void NodeSlots::steer(const Progress& progress) {
  if (!steering_ || !watch_ || running_ == 0) return;
  // The last tasks would be charged with the server's memory.
  if (progress.waiting > 0) largest_task_mib_ = std::max(largest_task_mib_, pool_.memory_per_task() * 5 / 4);
  steering_->see(progress, *watch_);
  if (progress.waiting > 0) follow_steering();
}

void NodeSlots::task_ended(const Slot& slot, autopilot::Pauser::Times times, const Progress& progress) {
  if (!steering_) return;
  steering_->task_ended(progress, slot.card(), slot.mark, times);
  if (progress.waiting > 0) follow_steering();
}

void NodeSlots::review(bool none_waits, int unfinished) {
  demand_.tasks = unfinished;
  const Ints before = pool_.cards();
  cards_changed_ = pool_.look_at_ledger() || cards_changed_;
  if (cards_changed_ && !none_waits) {
    if (pool_.has_gpus() && pool_.cards() != before)
      say_("note", sformat("other launches have come or gone, so tasks now go to GPU {}",
                           pool_.plan().node.gpu_labels(pool_.cards())));
    arrange();
  }
  Strings idle;
  for (const auto& [card, names] : pool_.cards_not_dropped()) {
    if (!none_waits || running_ == 0 || pool_.tasks_on(card) > 0 || !pool_.drop(card)) continue;
    append(idle, names);
    cards_changed_ = true;
  }
  for (const std::string& directory : pool_.leave_daemons(false)) {
    daemons_.erase(directory);
    faults_.forget(directory);
  }
  for (const std::string& card : idle) reserved_.give_back(card);
}

bool NodeSlots::make_room(const Slot& slot, Shortage shortage, int task, int beside) {
  return shortage == Shortage::kMemory ? make_room_in_memory(slot.card(), task, beside)
                                       : make_room_in_mps(slot, task, beside);
}

bool NodeSlots::make_room_in_memory(int card, int task, int beside) {
  if (beside == 0) {
    const auto has_twice_the_room = [&](int other) {
      return fitting(other, kSmallestTaskMib) > 2 * fitting(card, kSmallestTaskMib).value_or(kMostRanks);
    };
    if (demand_.states_sizes || std::ranges::none_of(pool_.cards(), has_twice_the_room) || !pool_.drop(card))
      return false;
    say_("note", sformat("a task ran out of memory alone on GPU {}, so the batch goes on with the GPUs that "
                         "have more free",
                         label_of(card)));
    return cards_changed_ = true;
  }
  if (!pool_.has_gpus()) return false;
  if (!std::exchange(said_memory_, true))
    say_("note",
         "a task ran out of GPU memory beside others, and will run again among fewer; --task-mem spares the "
         "attempt");
  if (caps_.ran_out(card, task, beside) && beside < std::exchange(least_cap_, std::min(least_cap_, beside)))
    say_("note", sformat("several tasks ran out of GPU memory, so for now GPU {} gets {}", label_of(card),
                         counted(beside, "task")));
  return true;
}

bool NodeSlots::make_room_in_mps(const Slot& slot, int task, int beside) {
  if (slot.daemon.empty() || beside == 0) return false;
  if (turned_away_.empty())
    say_("note", "MPS had no room for a task's CUDA context, so it will run again among fewer");
  // A task that is turned away again and again, or whose size is its own, says nothing about the others.
  if (turned_away_.insert(task).second && !demand_.states_sizes && beside < pool_.client_limit()) {
    pool_.lower_client_limit(beside + 1);
    cards_changed_ = true;
  }
  return true;
}

bool NodeSlots::drop_if_lost(const Slot& slot) {
  return std::ranges::count_if(slot.holding.cards, [&](int card) { return drop_card_if_lost(card); }) > 0;
}

bool NodeSlots::drop_card_if_lost(int card) {
  if (holds(lost_, card)) return true;
  if (!pool_.is_lost(card)) return false;
  lost_.push_back(card);
  cards_changed_ = pool_.drop(card) || cards_changed_;
  say_("warning",
       sformat("the driver has lost GPU {}, so its tasks will run again elsewhere; see `gpuseat doctor`",
               label_of(card)));
  return true;
}

Strings NodeSlots::daemons() const {
  Strings directories;
  for (const auto& [directory, daemon] : daemons_) {
    if (common(daemon.serves, lost_).empty()) directories.push_back(directory);
  }
  return directories;
}

bool NodeSlots::renew(const std::string& daemon) {
  return daemons_.contains(daemon) && faults_.renew(daemons_.at(daemon));
}

/// A client gets the lower of its own share and its daemon's, so that is the one that must be safe.
bool NodeSlots::is_safe(const Seat& seat, int share) const {
  const Daemon& daemon = pool_.plan().daemons[seat.daemon];
  const auto safe = [&, effective = std::min<double>(share, launch::imposed_share(pool_.launch(), daemon))](
                        int gpu) { return placement::share_is_safe(pool_.plan().node.gpus[gpu], effective); };
  return safe(seat.gpus.front()) && std::ranges::all_of(daemon.serves, safe);
}

EnvironmentChanges NodeSlots::sharing_for(const Seat& seat, int waiting, double beside) const {
  EnvironmentChanges changes;
  const autopilot::Setting* setting = steering_ ? &steering_->of(SeatPool::card_of(seat)).setting() : nullptr;
  if (setting != nullptr && setting->one_connection) changes[placement::kConnectionsVariable] = "1";
  if (!seat.share) return changes;
  int share = setting != nullptr && seating_.auto_share ? setting->share : *seat.share;
  if (waiting < size()) {
    const int company = divide_up(waiting + 1, pool_.card_count()) + static_cast<int>(std::lround(beside));
    share = std::max(share, placement::automatic_share(pool_.plan().node.gpus[seat.gpus.front()], company));
  }
  if (share != *seat.share && is_safe(seat, share))
    changes[placement::kShareVariable] = std::to_string(share);
  return changes;
}

}  // namespace gpuseat::batch
