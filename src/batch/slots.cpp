#include "batch/slots.h"

#include "base/error.h"
#include "placement/shares.h"

namespace gpuseat::batch {
namespace {

constexpr int kUsualPerCard = 8;
constexpr std::int64_t kSmallestTaskMib = 600;  // a CUDA context, and little else

}  // namespace

Slots::Slots(Room& room, Options seating, const BatchOptions& options, int tasks, Say say)
    : room_(room), seating_(std::move(seating)), say_(std::move(say)), most_per_card_(room.client_limit()) {
  std::string limit = "MPS takes no more clients";
  if (options.task_mib) {
    const auto fit = room.fitting(*options.task_mib);
    if (!fit)
      say_("warning",
           "no driver says how much GPU memory there is, so --task-mem limits nothing; set --slots or "
           "--per-gpu");
    if (fit == 0)
      throw Error("--task-mem is more than a GPU has free",
                  "lower it, or leave that GPU out with --exclude-gpus");
    if (fit && *fit < most_per_card_) limit = "--task-mem allows no more";
    most_per_card_ = std::min(most_per_card_, fit.value_or(most_per_card_));
  }
  auto per_card = options.per_gpu;
  if (!per_card && !options.automatic && seating_.profile &&
      room.has_gpus() != seating_.profile->gpu_model.empty())
    per_card = seating_.profile->per_gpu;
  if (options.per_gpu && !room.has_gpus())
    throw Error("--per-gpu is given, and there is no GPU", "use --slots to run on cores");
  if (const auto warning = placement::profile_warning(room.plan(), seating_.profile))
    say_("warning", warning->text());

  int seats = options.slots.value_or(per_card.value_or(0) * room.cards());
  if (seats > most_per_card_ * room.cards()) {
    say_("warning", sformat("{} slots are more than fit, so {} are used and the other tasks queue: {}", seats,
                            most_per_card_ * room.cards(), limit));
    seats = most_per_card_ * room.cards();
  }
  if (seats == 0) {
    const int most =
        std::min(most_by_cores(), std::max(room.fitting(kSmallestTaskMib).value_or(kMostRanks), 1));
    level_ = room.has_gpus() ? std::min(kUsualPerCard, most) : most;
    seats = level_ * room.cards();
    if (room.has_gpus()) pacer_.emplace(level_);
  }
  arrange(std::clamp(tasks, 1, seats));
}

int Slots::most_by_cores() const {
  return std::clamp(room_.cores() / seating_.cores_per_rank.value_or(1) / room_.cards(), 1, most_per_card_);
}

void Slots::arrange(int seats) {
  for (const std::string& warning : room_.arrange(seats, seating_)) say_("warning", warning);
  // Once tasks are clients, later ones must be too, or the two kinds would take turns.
  const auto attached = [](const Seat& seat) { return seat.daemon >= 0; };
  const std::vector<Seat>& all = room_.plan().seats;
  if (std::all_of(all.begin(), all.end(), attached)) seating_.mps = MpsMode::kOn;
}

void Slots::task_ended(int mark, double seconds, int waiting) {
  if (!pacer_) return;
  if (next_reading_.passed()) {
    largest_task_mib_ = std::max({largest_task_mib_, room_.memory_per_task(), kSmallestTaskMib});
    next_reading_ = os::Deadline(os::Milliseconds(500));
  }
  const int most = std::min(most_by_cores(), room_.fitting(largest_task_mib_ * 5 / 4).value_or(kMostRanks));
  pacer_->task_ended(mark, seconds, most, waiting / room_.cards());
  if (pacer_->level() == level_) return;
  level_ = pacer_->level();
  say_("note", sformat("now {} on each GPU", counted(level_, "task")));
  arrange(level_ * room_.cards());
}

bool Slots::make_room(int others) {
  if (!pacer_ || others == 0) return false;
  pacer_->cap(others);
  if (pacer_->level() == level_) return true;
  level_ = pacer_->level();
  say_("note", sformat("a task ran out of GPU memory and will run again, with {} on each GPU; --task-mem "
                       "spares the attempt",
                       counted(level_, "task")));
  arrange(level_ * room_.cards());
  return true;
}

std::optional<int> Slots::share_for(const Seat& seat, int waiting, double beside) const {
  if (!seat.share || waiting >= room_.size()) return seat.share;
  const int company = divide_up(waiting + 1, room_.cards()) + static_cast<int>(std::lround(beside));
  const Node& node = room_.plan().node;
  const int larger = placement::automatic_share(node.gpus[seat.gpus.front()], company);
  const auto safe = [&](int gpu) { return placement::share_is_safe(node.gpus[gpu], larger); };
  const Ints& seen = room_.plan().daemons[seat.daemon].serves;
  return larger > *seat.share && safe(seat.gpus.front()) && std::all_of(seen.begin(), seen.end(), safe)
             ? larger
             : seat.share;
}

}  // namespace gpuseat::batch
