#include "autopilot/autopilot.h"

#include "placement/shares.h"

namespace gpuseat::autopilot {
namespace {

/// A trial that turns out badly must be a small part of the work that is left, which is counted in waves of
/// tasks.
constexpr double kWavesForCount = 6;
constexpr double kWavesForShare = 10;
constexpr double kWavesForConnection = 4;
constexpr double kWavesToCheckConnection = 100;
constexpr double kMostLossByCheck = 0.01;
/// One connection only shortens the rest of their time.
constexpr double kMostWorkOfShortTasks = 0.67;
/// Where tasks come and go, good readings are rare.
constexpr double kLongestUnpromisingStep = 3;

/// So that about the last thirty tasks say how much of their time is work.
constexpr double kWeightOfThePast = 0.97;

constexpr int kCrowdedShares = 400;
/// From 8 to 16 tasks with a share of 25, the small n-body gains 45% and DHFR 10%. Only the first does better
/// with 13.
constexpr double kGainOfSmallTasks = 0.25;

/// Small, since a step too far lasts until the tasks that it started have ended.
constexpr double kGrowth = 1.5;
constexpr int kWatchingReadings = 8;
constexpr double kActivityChange = 0.15;
constexpr double kRateChange = 0.3;
/// Tasks that outlast this are better read by the counters.
constexpr double kLongTaskSeconds = 10;
/// For a change that the present number of tasks hides.
constexpr double kRoutineLookSeconds = 300;

}  // namespace

Autopilot::Autopilot(Freedom freedom)
    : freedom_(std::move(freedom)),
      outlook_{.most = freedom_.first.count},
      setting_(freedom_.first),
      best_(freedom_.first),
      climb_(best_.count, {kGrowth, false, freedom_.cores}) {
  tasks_.restart(setting_.count, false);
}

WarmUp Autopilot::warm_up() const {
  if (!warm_up_) return {};
  return warm_up_->among_others(1.0 * setting_.count / std::max(freedom_.cores, freedom_.first.count));
}

int Autopilot::most_to_try() const {
  return std::clamp(outlook_.census.started + outlook_.waiting, 1, std::max(outlook_.most, 1));
}

/// Whether about half as many would.
bool Autopilot::fewer_do_less(double margin) const {
  const auto& scores = climb_.scores();
  if (!scores.contains(best_.count)) return false;
  const auto past_half = scores.upper_bound(best_.count / 2);
  return scores.at(best_.count)
      .beats((past_half == scores.begin() ? past_half : std::prev(past_half))->second, margin);
}

void Autopilot::apply(Setting setting) {
  setting.count = std::clamp(setting.count, 1, std::max(outlook_.most, 1));
  if (setting == setting_) return;
  tasks_.restart(setting.count,
                 setting.share != setting_.share || setting.one_connection != setting_.one_connection);
  counter_.restart();
  setting_ = setting;
}

void Autopilot::follow(const Outlook& outlook) {
  const bool has_new_limit = outlook.most != outlook_.most;
  outlook_ = outlook;
  if (phase_ == Phase::kSettled) {
    if (has_new_limit) apply(best_);
  } else if (setting_.count > most_to_try()) {
    phase_ == Phase::kTrial ? settle() : climb_on();
  }
}

void Autopilot::see(const Outlook& outlook, const std::optional<Activity>& activity) {
  follow(outlook);
  if (setting_.one_connection && outlook.now - last_end_ > kLongTaskSeconds) end_one_connection();
  if (phase_ == Phase::kByCounter && climb_.is_unpromising(setting_.count) &&
      outlook.now - step_began_ > kLongestUnpromisingStep * (1 + looks_))
    settle();
  if (!activity || trust_ == Trust::kRefuted || phase_ == Phase::kTrial) return counter_.restart();
  // Tasks that do not count yet may work all the same, so they must be few.
  if (outlook.census.working != setting_.count || outlook.census.warming * 4 > setting_.count)
    return warm_up_ ? counter_.skip() : counter_.restart();
  if (const auto score = counter_.add(*activity, outlook.now)) take_activity(*score);
}

void Autopilot::take_activity(Score score) {
  if (phase_ == Phase::kByCounter) {
    if (!warm_up_) warm_up_ = WarmUp::of(outlook_.census.set_up, outlook_.now - counter_.steady_since());
    climb_.record(setting_.count, score);
    return climb_on();
  }
  const double now = outlook_.now;
  const bool tasks_are_long = now - std::max(last_end_, settled_at_) > kLongTaskSeconds;
  const auto before = climb_.scores().find(setting_.count);
  const bool is_due = tasks_are_long && (!by_counter_ || now - settled_at_ > kRoutineLookSeconds);
  if (is_due || (by_counter_ && before != climb_.scores().end() &&
                 wants_another_look(before->second, score, kActivityChange)))
    look_again();
}

bool Autopilot::wants_another_look(const Score& before, const Score& now, double margin) const {
  // A load that never stays the same gets fewer and fewer looks.
  if (outlook_.now - settled_at_ < std::min(5.0 * ((1 << std::min(looks_, 5)) - 1), kRoutineLookSeconds))
    return false;
  return now.departs_from(before, margin) ||
         (best_.count >= settled_most_ && most_to_try() > settled_most_ * 5 / 4);
}

void Autopilot::task_ended(const Outlook& outlook, long mark, Pauser::Times times) {
  follow(outlook);
  last_end_ = outlook.now;
  spent_.awake = kWeightOfThePast * spent_.awake + times.awake;
  spent_.working =
      kWeightOfThePast * spent_.working + std::max(times.working - warm_up_.value_or(WarmUp()).seconds, 1e-6);
  // With none waiting, the last tasks have the card to themselves.
  if (const auto rate = tasks_.task_ended(mark, outlook.now); rate && outlook.waiting > 0) take_rate(*rate);
  // The number was chosen with two shares on the card, and only the smaller is left.
  if (mark < first_lowered_ && --older_tasks_ == 0 && phase_ == Phase::kSettled && outlook.waiting > 0)
    look_again();
  if (mark < freedom_.first.count) take_first_task(times.awake);
}

/// Tasks that end before the counters have shown anything are mostly their start. So one connection is tried
/// at once, and a long batch checks later that it was not cold caches that made the first wave slow.
void Autopilot::take_first_task(double seconds) {
  first_seconds_.add(seconds);
  if (4 * first_seconds_.count() < 3 * best_.count || phase_ != Phase::kByCounter || warm_up_) return;
  const auto trial = connection_trial(seconds);
  if (!trial) return;
  begin_climb(Phase::kByTasks);
  rate_ = {best_.count / first_seconds_.mean(), 2 * first_seconds_.relative_error()};
  phase_ = Phase::kTrial;
  apply(*trial);
}

/// Long tasks have followed the short ones, and can only lose by it.
void Autopilot::end_one_connection() {
  best_.one_connection = connections_are_timed_ = false;
  look_again();
}

void Autopilot::take_rate(Score rate) {
  if (setting_.one_connection && tasks_.mean_seconds() > 2 * kShortTaskSeconds) return end_one_connection();
  if (phase_ == Phase::kTrial) return end_trial(rate);
  rate_ = rate;
  if (phase_ == Phase::kSettled) {
    first_rate_ = first_rate_.value_or(rate);
    if (wants_another_look(*first_rate_, rate, kRateChange)) return look_again();
    if (!begin_trial()) apply(best_);
    return;
  }
  // Tasks come and go too fast for the counters, or there are none.
  if (phase_ == Phase::kByCounter) {
    begin_climb(Phase::kByTasks);
    if (setting_.count != best_.count) return apply(best_);
  }
  climb_.record(setting_.count, rate);
  if (climb_.scores().size() > 1 || !begin_trial()) climb_on();
}

void Autopilot::begin_climb(Phase phase) {
  best_.count = std::min(best_.count, most_to_try());
  phase_ = phase;
  by_counter_ = phase == Phase::kByCounter;
  climb_ = Climb(best_.count, {kGrowth, false, freedom_.cores});
  counter_ = CounterGauge(2 << std::min(looks_, 3));
  settled_at_ = outlook_.now;
}

void Autopilot::climb_on() {
  best_.count = climb_.best();
  note_choice();
  const auto next = climb_.next(most_to_try());
  if (!next || (!by_counter_ && !has_waves(kWavesForCount, std::max(*next, best_.count)))) return settle();
  phase_ = by_counter_ ? Phase::kByCounter : Phase::kByTasks;
  step_began_ = outlook_.now;
  lower_share_for(*next);
  apply({*next, best_.share, best_.one_connection});
}

/// Tasks that still gain much from company when their shares add up to four cards use little of them. Any
/// more then get the next smaller share, with which they get less in each other's way.
void Autopilot::lower_share_for(int count) {
  const int smaller = position(freedom_.shares, best_.share) + 1;
  if (smaller == 0 || smaller == length(freedom_.shares) || !tried_shares_.empty() ||
      best_.count * best_.share < kCrowdedShares || 2 * count < 3 * best_.count ||
      !fewer_do_less(kGainOfSmallTasks))
    return;
  best_.share = freedom_.shares[smaller];
  older_tasks_ = outlook_.census.started;
  first_lowered_ = tasks_.next_mark();
  // It pays only with more tasks, so these stay unless fewer do clearly better.
  best_.count = count;
  begin_climb(phase_);
}

void Autopilot::settle() {
  phase_ = Phase::kSettled;
  settled_at_ = outlook_.now;
  settled_most_ = most_to_try();
  first_rate_.reset();
  counter_.set_least_readings(std::max(kWatchingReadings, 2 << std::min(looks_, 3)));
  // A small share only slows a few tasks.
  if (!freedom_.shares.empty() && tried_shares_.empty())
    best_.share = std::max(best_.share, placement::usual_share(freedom_.shares, best_.count));
  note_choice();
  apply(best_);
}

void Autopilot::look_again() {
  looks_ = outlook_.now - settled_at_ > kRoutineLookSeconds ? 1 : looks_ + 1;
  begin_climb(trust_ == Trust::kRefuted ? Phase::kByTasks : Phase::kByCounter);
  apply(best_);
}

std::optional<Setting> Autopilot::connection_trial(double task_seconds) const {
  if (!freedom_.one_connection || connections_are_timed_ || task_seconds >= kShortTaskSeconds ||
      working_part() > kMostWorkOfShortTasks ||
      !has_waves(best_.one_connection ? kWavesToCheckConnection : kWavesForConnection, best_.count))
    return std::nullopt;
  return Setting{best_.count, best_.share, !best_.one_connection};
}

/// The number that the counters put second, among those that are far enough from the best to tell apart.
std::optional<Setting> Autopilot::counter_trial() const {
  const auto& scores = climb_.scores();
  if (!by_counter_ || trust_ != Trust::kUnchecked || !scores.contains(best_.count)) return std::nullopt;
  int rival = 0;
  for (const auto& [count, score] : scores) {
    const bool is_far =
        count * 3 <= best_.count * 2 || (count * 2 >= best_.count * 3 && count <= most_to_try());
    if (is_far && score.value > (rival == 0 ? 0 : scores.at(rival).value)) rival = count;
  }
  if (rival == 0) return std::nullopt;
  // The counters saw tasks at work, and fewer tasks fill each other's starts less well.
  const double speed =
      scores.at(rival).value / scores.at(best_.count).value * (rival < best_.count ? working_part() : 1);
  const double waves_lost = (1 / speed - 1) * (2 * rival + 4) / best_.count;
  if (!has_waves(std::max(kWavesForCount, waves_lost / kMostLossByCheck), best_.count)) return std::nullopt;
  return Setting{rival, best_.share, best_.one_connection};
}

std::optional<Setting> Autopilot::share_trial() const {
  const int at = position(freedom_.shares, best_.share);
  for (const int other : {at + 1, at - 1}) {
    if (at < 0 || other < 0 || other >= length(freedom_.shares) || !has_waves(kWavesForShare, best_.count))
      continue;
    // Shares that add up to less than one and a half cards leave some idle, and those past eight limit
    // nothing.
    const int share = freedom_.shares[other];
    if (!holds(tried_shares_, share) && share * best_.count >= 150 && share * best_.count <= 800)
      return Setting{best_.count, share, best_.one_connection};
  }
  return std::nullopt;
}

bool Autopilot::begin_trial() {
  auto trial = connection_trial(tasks_.mean_seconds());
  if (!trial && phase_ == Phase::kSettled) trial = counter_trial();
  if (!trial && phase_ == Phase::kSettled) trial = share_trial();
  if (!trial || setting_ != best_) return false;
  phase_ = Phase::kTrial;
  apply(*trial);
  return true;
}

void Autopilot::end_trial(Score rate) {
  const Setting rival = setting_;
  if (rival.count != best_.count) {
    const double promised = climb_.scores().at(rival.count).value / climb_.scores().at(best_.count).value;
    const bool agrees =
        !rate.beats(rate_) && !rate.departs_from({rate_.value * promised, rate_.error}, kActivityChange);
    trust_ = agrees ? Trust::kConfirmed : Trust::kRefuted;
    if (agrees) return settle();
    begin_climb(Phase::kByTasks);
    climb_.record(best_.count, rate_);
    climb_.record(rival.count, rate);
    return climb_on();
  }
  if (rival.share != best_.share) {
    append(tried_shares_, {best_.share, rival.share});
  } else {
    connection_gain_ = rival.one_connection ? rate.value / rate_.value : rate_.value / rate.value;
    connections_are_timed_ = !climb_.scores().empty();
  }
  // One connection stays only where it clearly pays.
  const bool wins = best_.one_connection && !rival.one_connection ? !rate_.beats(rate) : rate.beats(rate_);
  if (!wins) return by_counter_ ? settle() : climb_on();
  best_ = rival;
  // Another number may be best now.
  if (by_counter_) return look_again();
  begin_climb(Phase::kByTasks);
  climb_.record(best_.count, rate);
  climb_on();
}

void Autopilot::note_choice() {
  const auto& scores = climb_.scores();
  Strings others;
  for (const auto& [count, score] : scores) {
    if (count != best_.count && scores.contains(best_.count) && scores.at(best_.count).value > 0)
      others.push_back(sformat("{:.0f}% with {}", 100 * score.value / scores.at(best_.count).value, count));
  }
  Strings sentences;
  if (!others.empty()) {
    sentences.push_back(
        sformat("By {}, the throughput was {}.",
                by_counter_ ? sformat("the GPU's {} counter", counter_.counter()) : "finished tasks",
                join(others, ", ")));
    if (trust_ == Trust::kConfirmed && by_counter_) sentences.emplace_back("Finished tasks bore that out.");
    if (trust_ == Trust::kRefuted) sentences.emplace_back("The GPU's counters had said otherwise.");
    if (climb_.step_up(outlook_.most))
      sentences.emplace_back("More tasks at once have not been measured, and may do better.");
  }
  if (best_.one_connection)
    sentences.push_back(
        sformat("With one connection, the short tasks ran {:.1f} times as fast.", connection_gain_));
  if (!tried_shares_.empty()) sentences.emplace_back("Other shares were tried, and did no better.");
  if (sentences.empty() && !choice_ && scores.contains(best_.count) && best_.count >= outlook_.most)
    sentences.emplace_back("Fewer were not tried.");
  if (sentences.empty() && choice_) choice_->setting = best_;
  if (sentences.empty()) return;
  choice_ = {best_, join(sentences, " "), best_.count >= outlook_.most, fewer_do_less()};
  choice_->setting.count = std::min(best_.count, std::max(outlook_.most, 1));
}

}  // namespace gpuseat::autopilot
