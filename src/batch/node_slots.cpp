#include "batch/node_slots.h"

#include "base/error.h"
#include "launch/attachment.h"
#include "launch/environment.h"
#include "launch/seat.h"
#include "placement/shares.h"

namespace gpuseat::batch {
namespace {

using launch::SeatPool;

constexpr int kUsualPerCard = 8;
constexpr std::int64_t kSmallestTaskMib = 600;  // a CUDA context, and little else
/// Each running task has its claim and its reaper's channel.
constexpr int kDescriptorsPerTask = 2;
constexpr int kSpareDescriptors = 12;

}  // namespace

NodeSlots::NodeSlots(SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
                     int tasks, launch::Say say)
    : pool_(pool),
      seating_(std::move(seating)),
      options_(options),
      reserved_(std::move(reserved)),
      say_(std::move(say)),
      unfinished_(tasks),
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
  if (!per_card_ && !options.slots && pool.has_gpus()) {
    largest_task_mib_ = kSmallestTaskMib;
    pacer_.emplace(std::min({kUsualPerCard, most_by_cores(), most_on_any()}));
  }
  most_tasks_ = std::max((os::DescriptorLimit::left() - kSpareDescriptors) / kDescriptorsPerTask, 1);
  arrange();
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
  return std::clamp(fit, 1, caps_.contains(card) ? caps_.at(card) : kMostRanks);
}

int NodeSlots::most_on_any() const {
  int most = 1;
  for (const int card : pool_.cards()) most = std::max(most, most_on(card));
  return std::min(most, pool_.client_limit());
}

int NodeSlots::most_by_cores() const {
  return std::max(pool_.cores() / seating_.cores_per_rank.value_or(1) / pool_.card_count(), 1);
}

void NodeSlots::arrange() {
  const int cards = pool_.card_count();
  if (pacer_) level_ = pacer_->level();
  const int chosen = std::min({pacer_ ? level_ : kMostRanks, most_by_cores(), most_on_any()});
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
  const int wanted = std::min(asked, unfinished_);
  if ((options_.slots || per_card_) && room_at(each) < asked) {
    warn_once({"slots-capped",
               sformat("{} slots are more than fit, so {} are used and the other tasks queue", asked,
                       room_at(each)),
               each < pool_.client_limit() || is_uneven ? "--task-mem allows no more"
                                                        : "MPS takes no more clients"});
  }
  if (most_tasks_ < wanted) {
    warn_once({"few-descriptors",
               sformat("the limit on open files leaves room for {} at once", counted(most_tasks_, "task")),
               "raise it with `ulimit -n`"});
  }
  if (options_.slots) most_tasks_ = std::min(most_tasks_, *options_.slots);
  const int seats =
      is_uneven && wanted > cards ? each * cards : std::min({each * cards, wanted, most_tasks_});
  for (const Warning& warning : pool_.arrange(std::max(seats, 1), seating_)) say_("warning", warning.text());
  cards_changed_ = false;
  for (const Daemon& daemon : pool_.plan().daemons) {
    if (daemons_.emplace(daemon.directory, daemon).second) faults_.look(daemon);
  }
  // Once tasks are clients, later ones must be too, or the two kinds would take turns.
  if (std::ranges::all_of(pool_.plan().seats, [](const Seat& seat) { return seat.daemon >= 0; }))
    seating_.mps = MpsMode::kOn;
}

std::optional<Slot> NodeSlots::find_free(
    const std::function<bool(const std::string& daemon)>& allowed) const {
  const Plan& plan = pool_.plan();
  const auto daemon_of = [&](const Seat& seat) {
    return seat.daemon < 0 ? "" : plan.daemons[seat.daemon].directory;
  };
  const auto number = running_ >= most_tasks_ ? std::nullopt : pool_.free_seat([&](const Seat& seat) {
    const int card = SeatPool::card_of(seat);
    return !holds(lost_, card) && pool_.tasks_on(card) < most_on(card) && allowed(daemon_of(seat));
  });
  if (!number) return std::nullopt;
  const Seat& seat = plan.seats[*number];
  return Slot{{*number, 0, SeatPool::card_of(seat)}, plan.node.gpu_labels(seat.gpus), daemon_of(seat)};
}

exec::Program NodeSlots::occupy(Slot& slot, const Strings& command, int waiting, double beside) {
  const int seat = slot.lease.seat;
  exec::Program program = launch::program_in_seat(pool_.launch(), seat, command,
                                                  share_for(pool_.plan().seats[seat], waiting, beside));
  for (const Warning& warning : launch::program_warnings(pool_.launch(), seat, command)) warn_once(warning);
  slot.lease = pool_.take(seat);
  slot.mark = pacer_ ? pacer_->task_started() : 0;
  ++running_;
  return program;
}

void NodeSlots::vacate(const Slot& slot) {
  pool_.release(slot.lease);
  --running_;
}

void NodeSlots::task_ended(const Slot& slot, double seconds, int waiting) {
  if (!pacer_) return;
  if (next_reading_.passed()) {
    largest_task_mib_ = std::max(largest_task_mib_, pool_.memory_per_task() * 5 / 4);
    next_reading_ = os::Deadline(os::Milliseconds(500));
  }
  pacer_->task_ended(slot.mark, seconds, std::min(most_by_cores(), most_on_any()),
                     waiting / pool_.card_count());
  if (pacer_->level() == level_) return;
  say_("note", sformat("now {} on each GPU", counted(pacer_->level(), "task")));
  arrange();
}

void NodeSlots::review(bool none_waits, int unfinished) {
  unfinished_ = unfinished;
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

bool NodeSlots::make_room(const Slot& slot) {
  const int card = slot.lease.card;
  const int others = pool_.tasks_on(card);
  if (others == 0) {
    const auto has_twice_the_room = [&](int other) {
      return fitting(other, kSmallestTaskMib) > 2 * fitting(card, kSmallestTaskMib).value_or(kMostRanks);
    };
    if (std::ranges::none_of(pool_.cards(), has_twice_the_room) || !pool_.drop(card)) return false;
    say_("note", sformat("a task ran out of memory alone on GPU {}, so the batch goes on with the GPUs that "
                         "have more free",
                         label_of(card)));
    return cards_changed_ = true;
  }
  if (!pacer_) return false;
  if (others >= std::min(most_on(card), level_)) return true;
  caps_[card] = others;
  const bool everywhere = most_on_any() <= others;
  say_(
      "note",
      sformat("a task ran out of GPU memory and will run again, with {} on {}; --task-mem spares the attempt",
              counted(others, "task"), everywhere ? "each GPU" : "GPU " + label_of(card)));
  if (most_on_any() < level_) {
    pacer_->cap(most_on_any());
    arrange();
  }
  return true;
}

bool NodeSlots::drop_if_lost(const Slot& slot) {
  const int card = slot.lease.card;
  if (holds(lost_, card)) return true;
  if (!pool_.is_lost(card)) return false;
  lost_.push_back(card);
  cards_changed_ = pool_.drop(card) || cards_changed_;
  say_("warning",
       sformat("the driver has lost GPU {}, so its tasks will run again elsewhere; see `gpuseat doctor`",
               slot.gpus));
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

std::optional<int> NodeSlots::share_for(const Seat& seat, int waiting, double beside) const {
  if (!seat.share || waiting >= size()) return seat.share;
  const int company = divide_up(waiting + 1, pool_.card_count()) + static_cast<int>(std::lround(beside));
  const Node& node = pool_.plan().node;
  const int larger = placement::automatic_share(node.gpus[seat.gpus.front()], company);
  if (larger <= *seat.share) return seat.share;
  // A client gets the lower of its own share and its daemon's, so that is the one that must be safe.
  const Daemon& daemon = pool_.plan().daemons[seat.daemon];
  const double effective = std::min<double>(larger, launch::imposed_share(pool_.launch(), daemon));
  const auto safe = [&](int gpu) { return placement::share_is_safe(node.gpus[gpu], effective); };
  return safe(seat.gpus.front()) && std::ranges::all_of(daemon.serves, safe) ? larger : seat.share;
}

}  // namespace gpuseat::batch
