#include "batch/packing.h"

namespace gpuseat::batch {
namespace {

constexpr double kRounding = 1e-6;

/// What is left of a card.
struct Vacancy {
  const Room::Card* card;
  Ints seats = {};
  double part = 1;
  std::int64_t used_mib = 0;
  int tasks = 0;
  int most_tasks = 0;
};

/// The kernel moves a task to whichever of its cores is free, so a seat's load is that of all the cores of
/// the tasks that overlap it.
void sort_by_load(const Room& room, const Holdings& held, Ints& seats) {
  std::vector<double> loads(room.seat_cores.size());
  for (const int seat : seats) {
    IdSet around = room.seat_cores[seat];
    for (const Holding* holding : held) {
      if (holding->cores.intersects(room.seat_cores[seat])) around |= holding->cores;
    }
    for (const Holding* holding : held) {
      if (holding->cores.intersects(around))
        loads[seat] += 1.0 * (holding->cores & around).count() / holding->cores.count() / around.count();
    }
  }
  std::stable_sort(seats.begin(), seats.end(), [&](int one, int other) { return loads[one] < loads[other]; });
}

std::vector<Vacancy> vacancies(const Room& room, const Holdings& held) {
  std::vector<bool> taken(room.seat_cores.size());
  for (const Holding* holding : held) {
    if (holding->arrangement != room.arrangement) continue;
    for (const int seat : holding->seats) taken[seat] = true;
  }
  std::vector<Vacancy> all;
  all.reserve(room.cards.size());
  for (const Room::Card& card : room.cards) {
    Vacancy& left = all.emplace_back(Vacancy{.card = &card, .most_tasks = card.most_tasks});
    int seats = length(card.seats);
    for (const Holding* holding : held) {
      const auto own = static_cast<int>(std::ranges::count(holding->seat_cards, card.id));
      seats -= own;
      if (!holds(holding->cards, card.id)) continue;
      ++left.tasks;
      left.part -= holding->part.value_or(static_cast<double>(own) / length(card.seats));
      left.used_mib += holding->mib;
      if (holding->most_beside) left.most_tasks = std::min(left.most_tasks, *holding->most_beside + 1);
    }
    for (const int seat : card.seats) {
      if (!taken[seat] && seats > 0) left.seats.push_back(seat);
    }
    if (room.spreads && left.seats.size() > 1) sort_by_load(room, held, left.seats);
    left.seats.resize(std::clamp(seats, 0, length(left.seats)));
  }
  return all;
}

int cards_wanted(const Needs& needs) { return needs.gpus ? static_cast<int>(std::ceil(*needs.gpus)) : 1; }

std::optional<double> part_wanted(const Needs& needs) {
  return needs.gpus ? std::optional(std::min(*needs.gpus, 1.0)) : std::nullopt;
}

/// A part of a card comes with as large a part of its cores, unless the task says how many it needs.
int seats_wanted(const Room::Card& card, const Needs& needs) {
  const int ranks = divide_up(needs.ranks.value_or(1), std::max(cards_wanted(needs), 1));
  if (needs.cores) return ranks;
  const double part = part_wanted(needs).value_or(0);
  return std::max(ranks,
                  part > 0 ? static_cast<int>(part * length(card.seats) + kRounding) : card.usual_seats);
}

std::int64_t mib_wanted(const Room& room, const Room::Card& card, const Needs& needs) {
  if (needs.gpu_mib) return *needs.gpu_mib;
  if (needs.gpus && card.mib)
    return static_cast<std::int64_t>(*part_wanted(needs) * static_cast<double>(*card.mib));
  return std::min(room.usual_mib, card.mib.value_or(0));
}

bool has_room(const Room& room, const Vacancy& left, const Needs& needs) {
  const int seats = seats_wanted(*left.card, needs);
  const double part = part_wanted(needs).value_or(static_cast<double>(seats) / length(left.card->seats));
  return seats <= length(left.seats) && part <= left.part + kRounding && left.tasks < left.most_tasks &&
         left.tasks <= needs.most_beside.value_or(left.tasks) &&
         (!left.card->mib || left.used_mib + mib_wanted(room, *left.card, needs) <= *left.card->mib);
}

void take_seat(Vacancy& left, Holding& holding) {
  holding.seats.push_back(left.seats.front());
  holding.seat_cards.push_back(left.card->id);
  left.seats.erase(left.seats.begin());
}

/// Adds seats, its own cards' first, until there are `least` and they have this many cores.
bool take_cores(const Room& room, std::vector<Vacancy>& all, int cores, int least, Holding& holding) {
  IdSet seated;
  int seats = 0;
  for (const Room::Card& card : room.cards) {
    seats += length(card.seats);
    for (const int seat : card.seats) seated |= room.seat_cores[seat];
  }
  // Seats may share cores, and an uneven division leaves a few cores to no seat.
  cores = std::min(cores, seated.count());
  if (cores > 0) least = std::max(least, divide_up(cores * seats, seated.count()));
  IdSet own;
  for (const int seat : holding.seats) own |= room.seat_cores[seat];
  const auto lacks = [&] { return length(holding.seats) < least || own.count() < cores; };
  std::ranges::stable_sort(all, {}, [&](const Vacancy& left) {
    return std::tuple(!holds(holding.cards, left.card->id), left.part > kRounding, -length(left.seats));
  });
  for (Vacancy& left : all) {
    while (lacks() && !left.seats.empty()) {
      own |= room.seat_cores[left.seats.front()];
      take_seat(left, holding);
    }
  }
  return !lacks();
}

/// The latest moment up to which `first` surely cannot start, going by the times that tasks have stated.
double earliest_start(const Room& room, Holdings held, const Needs& first, double now) {
  std::ranges::sort(held, std::greater(),
                    [&](const Holding* holding) { return holding->ends.value_or(now); });
  double moment = now;
  for (; !held.empty() && !place(room, held, first); held.pop_back())
    moment = held.back()->ends.value_or(now);
  return moment;
}

}  // namespace

std::optional<Holding> place(const Room& room, const Holdings& held, const Needs& needs, const Ints& closed) {
  if (length(held) >= room.most_tasks || room.cards.empty() || needs.cores > room.cores ||
      (needs.gpus > 0 && !room.has_gpus))
    return std::nullopt;
  std::vector<Vacancy> all = vacancies(room, held);
  Holding holding{
      .arrangement = room.arrangement, .part = part_wanted(needs), .most_beside = needs.most_beside};
  while (length(holding.cards) < cards_wanted(needs)) {
    Vacancy* best = nullptr;
    for (Vacancy& left : all) {
      if ((best == nullptr || left.tasks < best->tasks) && !holds(closed, left.card->id) &&
          !holds(holding.cards, left.card->id) && has_room(room, left, needs))
        best = &left;
    }
    if (best == nullptr) return std::nullopt;
    holding.cards.push_back(best->card->id);
    holding.mib = mib_wanted(room, *best->card, needs);
    for (int seats = seats_wanted(*best->card, needs); seats > 0; --seats) take_seat(*best, holding);
  }
  const int cores = needs.cores.value_or(room.core_for_each_rank && needs.ranks > 1 ? *needs.ranks : 0);
  const int least = holding.cards.empty() ? seats_wanted(room.cards.front(), needs) : 0;
  if ((cores > 0 || least > 0) && !take_cores(room, all, cores, least, holding)) return std::nullopt;
  for (const int seat : room.spreads ? holding.seats : Ints()) holding.cores |= room.seat_cores[seat];
  return holding;
}

std::optional<Holding> place_ahead(const Room& room, const Holdings& held, const Needs& needs, Ints closed,
                                   int first, const Needs& first_needs, double now) {
  std::optional<Holding> holding = place(room, held, needs, closed);
  if (!holding) return holding;
  const double start = earliest_start(room, held, first_needs, now);
  if (needs.seconds && now + *needs.seconds <= start) return holding;
  Holdings staying = filtered(held, [&](const Holding* other) { return other->overtook == first; });
  staying.emplace_back();
  // Another card than the emptiest may leave it room.
  for (; holding; holding = place(room, held, needs, closed)) {
    holding->overtook = first;
    staying.back() = &*holding;
    if (place(room, staying, first_needs)) return holding;
    if (holding->cards.empty()) break;
    append(closed, holding->cards);
  }
  return std::nullopt;
}

std::string why_it_never_fits(const Room& room, const Needs& needs) {
  if (place(room, {}, needs)) return "";
  const int gpus = room.has_gpus ? length(room.cards) : 0;
  if (needs.gpus > gpus) return sformat("the batch has {}", counted(gpus, "GPU"));
  if (needs.cores > room.cores) return sformat("the batch has {}", counted(room.cores, "core"));
  std::int64_t most_mib = 0;
  int most_seats = 0;
  for (const Room::Card& card : room.cards) {
    most_mib = std::max(most_mib, card.mib.value_or(0));
    most_seats = std::max(most_seats, length(card.seats));
  }
  if (most_mib > 0 && needs.gpu_mib > most_mib) return sformat("no GPU has more than {} MiB free", most_mib);
  if (needs.ranks > most_seats) return sformat("a GPU takes no more than {}", counted(most_seats, "rank"));
  return "too few GPUs have that much free";
}

}  // namespace gpuseat::batch
