#include "autopilot/climb.h"

namespace gpuseat::autopilot {
namespace {

constexpr double kWorthTrying = 1.02;
/// Numbers that differ by less than an eighth are as good as one another.
constexpr int kResolution = 8;

}  // namespace

void Climb::record(int count, Score score) {
  scores_[count] = score;
  order_.push_back(count);
}

/// Each number that was the best at some time.
Ints Climb::leaders() const {
  Ints leaders{first_};
  for (const int count : scores_.contains(first_) ? order_ : Ints()) {
    if (scores_.at(count).beats(scores_.at(leaders.back()))) leaders.push_back(count);
  }
  return leaders;
}

int Climb::below(int count) const {
  const auto found = scores_.lower_bound(count);
  return found == scores_.begin() ? 0 : std::prev(found)->first;
}

int Climb::above(int count) const {
  const auto found = scores_.upper_bound(count);
  return found == scores_.end() ? 0 : found->first;
}

/// No processes get nothing done, so 0 needs no measurement.
double Climb::on_line(int one, int other, int count) const {
  const double start = one == 0 ? 0 : scores_.at(one).value;
  return start + (scores_.at(other).value - start) * (count - one) / (other - one);
}

/// A peak may lie beyond a plateau, so it goes on until fewer do less.
std::optional<int> Climb::step_down() const {
  const auto& [fewest, score] = *scores_.begin();
  const auto does_more = [least = score.value * kWorthTrying](const auto& other) {
    return other.second.value > least;
  };
  if (fewest == 1 || std::ranges::any_of(scores_, does_more)) return std::nullopt;
  return static_cast<int>(fewest / style_.growth);
}

std::optional<int> Climb::step_up(int most) const {
  const int from = best();
  const bool has_paid =
      below(from) == 0 || scores_.at(from).value > scores_.at(below(from)).value * kWorthTrying;
  if (above(from) != 0 || !has_paid) return std::nullopt;
  const int to = std::min(most, static_cast<int>(std::ceil(from * style_.growth)));
  if ((style_.cores - from) * kResolution >= from)
    return to > from ? std::optional(std::min(to, style_.cores)) : std::nullopt;
  return (to - from) * kResolution >= from ? std::optional(to) : std::nullopt;
}

/// Each process adds less than the one before, so the lines through the nearest scores bound what lies
/// between.
std::optional<int> Climb::step_between(int lower, int upper, int most) const {
  const int leader = best();
  const int middle = std::min((lower + upper) / 2, most);
  if (lower == 0 || middle <= lower || middle >= upper || std::abs(middle - leader) * kResolution < leader)
    return std::nullopt;
  double bound = on_line(below(lower), lower, middle);
  if (upper == leader && above(upper) != 0) bound = std::min(bound, on_line(upper, above(upper), middle));
  return bound > scores_.at(leader).value * kWorthTrying ? std::optional(middle) : std::nullopt;
}

std::optional<int> Climb::next(int most) const {
  if (!scores_.contains(first_)) return first_ <= most ? std::optional(first_) : std::nullopt;
  const Ints all = leaders();
  const int leader = all.back();
  if (leader > most) return std::nullopt;
  // Fewer may have won only because the load has changed since.
  if (const int former = all.size() > 1 ? all[all.size() - 2] : 0;
      former > leader && former <= most && std::ranges::count(order_, former) == 1)
    return former;

  const auto up = step_up(most);
  const auto down = step_down();
  for (const auto& step :
       {style_.fewer_first ? down : up, style_.fewer_first ? up : down,
        step_between(leader, above(leader), most), step_between(below(leader), leader, most)}) {
    if (step) return step;
  }
  return std::nullopt;
}

}  // namespace gpuseat::autopilot
