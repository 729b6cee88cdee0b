#include "reserve/waiting.h"

#include <cmath>

#include "base/error.h"
#include "ledger/cancellation.h"
#include "reserve/card_check.h"

namespace gpuseat::reserve {
namespace {

using ledger::Entries;
using ledger::Stage;
using ledger::Standing;
using ledger::State;

/// Between looks at its own files, which a cleaner may have removed.
constexpr double kRefreshSeconds = 10;
/// The driver tells of no process that leaves, so it is asked: soon at first, for a holder's last children.
constexpr double kFirstLookSeconds = 0.02;
constexpr double kLastLookSeconds = 2;
/// How long past its patience a request waits to see what others leave who have just come or ended.
constexpr double kSettlingSeconds = 3;
constexpr double kQuietSeconds = 0.25;
/// Between looks at those who make way, and how long past its patience a request gives them.
constexpr double kClearingLookSeconds = 0.02;
constexpr double kLongestClearingSeconds = 120;
/// The driver lists a process for a moment after its end.
constexpr double kAfterClearingSeconds = 2;

class RequestWaiter {
 public:
  RequestWaiter(const Queueing& queueing, const WaitRules& rules)
      : ledger_(queueing.ledger),
        request_(queueing.request),
        own_(request_.entry()),
        watch_(queueing.watch),
        offer_(queueing.offer),
        meters_(queueing.meters),
        rules_(rules) {}

  void run(const std::function<void(const std::string& why)>& on_wait) {
    for (bool said_why = false;;) {
      require_wanted();
      const Entries all = read();
      const Standing standing = ledger::standing_of(own_, all, os::wall_time());
      const State waiting = obstacles(standing, all);
      const Strings open = without(standing.open, waiting.unavailable);
      const Strings unseen = standing.behind_others ? Strings() : request_.held_unseen(open, all);
      if (length(open) - length(unseen) >= own_.count) {
        if (take(without(open, unseen), all)) return;
        if (clock_.seconds() > rules_.patience_seconds.value_or(HUGE_VAL) + kSettlingSeconds)
          static_cast<void>(patience_left());
        continue;
      }
      request_.announce(waiting);
      const double patience = patience_left();
      if (!said_why && patience > 0 && clock_.seconds() >= kQuietSeconds) {
        on_wait(ledger::why_waiting(own_, all) + estimate(all));
        said_why = true;
      }
      // Nothing tells of a driver's processes, of a file that comes back, of Ctrl-Z, or of a change of turns.
      const bool must_look = !waiting.unavailable.empty() || !unseen.empty() || standing.awaits_turn ||
                             (!standing.behind_others && !open.empty());
      look_seconds_ = must_look ? std::min(look_seconds_ * 2, kLastLookSeconds) : kFirstLookSeconds / 2;
      sleep(standing, std::min({must_look ? look_seconds_ : HUGE_VAL, said_why ? HUGE_VAL : kQuietSeconds,
                                patience > 0 ? patience : kFirstLookSeconds}));
    }
  }

  /// Adds to the cards of an elastic request.
  void take_more() {
    if (own_.stage != Stage::kHolding) return;
    const Entries all = ledger_.requests_with_files();
    ledger::Entry wanting = own_;
    wanting.cards = without(own_.cards, own_.taken);
    wanting.cards = without(wanting.cards, obstacles_on(wanting.cards, all).unavailable);
    const Strings more = ledger::cards_to_gain(wanting, all);
    if (more.empty()) return;
    const State before = own_;
    State state = before;
    append(state.taken, more);
    state.taken = common(own_.cards, state.taken);
    state.cpus = ledger::cpus_of(own_, state.taken, all, offer_);
    request_.announce(state);
    if (!secure(more, all)) request_.announce(before);
  }

 private:
  void require_wanted() {
    request_.refresh();
    if (own_.cancelled || process_.ended()) throw Cancelled(own_.id, request_.canceller());
  }

  [[nodiscard]] Entries read() const {
    if (rules_.is_claim)
      return filtered(ledger_.requests_with_files(),
                      [](const ledger::Entry& other) { return other.stage != Stage::kWaiting; });
    return ledger_.requests_near(own_, [&](const Entries& some) {
      return ledger::standing_of(own_, some, os::wall_time()).behind_others;
    });
  }

  [[nodiscard]] std::string estimate(const Entries& near) const {
    if (std::ranges::none_of(near, [](const ledger::Entry& other) { return other.time_limit.has_value(); }))
      return "";
    const auto too_many = [](const Entries& some) { return length(some) > ledger::kMostEstimated; };
    const Entries all = ledger_.requests_near(own_, too_many);
    const double now = os::wall_time();
    const auto starts = ledger::latest_starts(too_many(all) ? Entries() : ledger_.with_backlogs(all), now);
    return starts.contains(own_.id)
               ? "; by the time limits it starts within " + duration_text(starts.at(own_.id) - now)
               : "";
  }

  [[nodiscard]] CardWish wish_for(const std::string& card, const Entries& all) const {
    const gpu::ComputeMode mode = offer_.node.gpus[offer_.gpus[position(own_.cards, card)]].mode;
    CardWish wish{own_.part && mode != gpu::ComputeMode::kExclusive, own_.demand_on(card).memory_mib};
    wish.has_holders = is_to_be_cleared(card, all);
    for (const ledger::Entry& holder : ledger::holders_of(card, own_, all)) {
      wish.has_holders = true;
      wish.held_mib += holder.demand_on(card).memory_mib;
      append(wish.outsiders, holder.outsiders);
    }
    return wish;
  }

  /// What keeps it from cards that nobody holds.
  State obstacles(const Standing& standing, const Entries& all) {
    if (const std::string reason = rules_.held_back(); !reason.empty())
      return {.unavailable = own_.cards, .obstacle = reason};
    return obstacles_on(standing.behind_others || rules_.is_claim ? Strings() : standing.open, all);
  }

  [[nodiscard]] bool is_to_be_cleared(const std::string& card, const Entries& all) const {
    return std::ranges::any_of(all, [&](const ledger::Entry& other) {
      return ledger::makes_way(own_, other) && other.loan != ledger::Loan::kLent && holds(other.taken, card);
    });
  }

  /// A card that is yet to be cleared is looked at afterwards.
  State obstacles_on(const Strings& cards, const Entries& all, bool are_cleared = false) {
    State state;
    int lost = 0;
    for (const std::string& card : cards) {
      const gpu::Reading reading = meters_.read(card);
      if (!are_cleared && !reading.lost && is_to_be_cleared(card, all)) continue;
      auto [obstacle, outsiders] = check_card(reading, wish_for(card, all), rules_.ignored_programs);
      outsiders_[card] = outsiders;
      if (obstacle.empty() && rules_.unfit) obstacle = rules_.unfit(card, reading);
      if (obstacle.empty()) continue;
      lost += reading.lost ? 1 : 0;
      state.unavailable.push_back(card);
      state.obstacle +=
          sformat("{}GPU {} {}", state.obstacle.empty() ? "" : ", ", own_.labels_of({card}), obstacle);
    }
    if (length(own_.cards) - lost < own_.count)
      throw Error(sformat("too few GPUs are left: {}", state.obstacle),
                  "see `gpuseat doctor`, and tell the administrator");
    return state;
  }

  /// Each announces before it looks, so of two that take a card at least one sees the other and steps back.
  bool take(const Strings& open, const Entries& before) {
    // A card without outsiders, if there is one.
    const Strings clear = filtered(open, [&](const std::string& card) {
      return outsiders_[card].empty() || !ledger::holders_of(card, own_, before).empty();
    });
    State state = ledger::choose(own_, length(clear) >= own_.count ? clear : open, before, offer_,
                                 length(open) > own_.count ? ledger_.users() : Entries());
    for (const std::string& card : state.taken) append(state.outsiders, outsiders_[card]);
    request_.announce(state);
    const bool is_secured = secure(state.taken, before);
    state.stage = Stage::kHolding;
    request_.announce(is_secured ? state : State());
    return is_secured;
  }

  /// For cards that it has just announced: whether they are its to use, once those who make way have left.
  bool secure(const Strings& cards, const Entries& before) {
    bool was_occupied =
        std::ranges::any_of(cards, [&](const std::string& card) { return is_to_be_cleared(card, before); });
    for (os::Stopwatch clear; true;
         static_cast<void>(process_.wait(os::Deadline::after(kClearingLookSeconds)))) {
      Entries all = ledger_.requests_near(own_, [](const Entries&) { return true; });
      if (ledger::is_contested(own_, all, offer_) || !request_.held_unseen(cards, all).empty()) return false;
      if (ledger::is_crowded(own_, all)) {
        was_occupied = true;
        clear = {};
      } else if (!was_occupied || rules_.is_claim || obstacles_on(cards, all, true).unavailable.empty()) {
        return true;
      }
      if (clear.seconds() > kAfterClearingSeconds ||
          clock_.seconds() > rules_.patience_seconds.value_or(HUGE_VAL) + kLongestClearingSeconds)
        return false;
      request_.refresh();
      if (own_.cancelled || process_.ended()) return false;
    }
  }

  /// A guard lets go a moment after its program has ended, and by then a script has run its next line.
  [[nodiscard]] bool is_ending(const ledger::Entry& other) const {
    return other.stage == Stage::kHolding && other.user == own_.user && other.pid_space == own_.pid_space &&
           !common(own_.cards, other.taken).empty() && !os::is_running(other.process);
  }

  /// Throws when it is time to give up.
  [[nodiscard]] double patience_left() const {
    const double left = rules_.patience_seconds.value_or(HUGE_VAL) - clock_.seconds();
    if (left > 0) return left;
    const Entries all = rules_.is_claim ? read() : ledger_.requests_with_files();
    const double now = os::wall_time();
    const bool may_yet =
        ledger::is_unsettled(own_, all, now) ||
        std::ranges::any_of(all, [&](const ledger::Entry& other) { return is_ending(other); }) ||
        length(without(ledger::standing_of(own_, all, now).open, own_.unavailable)) >= own_.count;
    if (left > -kSettlingSeconds && may_yet) return left;
    throw Error(sformat("{} {} not free{}: {}", ledger::wanted_text(own_), own_.count == 1 ? "is" : "are",
                        rules_.patience_seconds > 0 ? " after " + duration_text(clock_.seconds()) : "",
                        ledger::why_waiting(own_, all)),
                "see `gpuseat queue`, or wait longer");
  }

  void sleep(const Standing& standing, double seconds) {
    const os::Stopwatch asleep;
    const int priority = own_.priority;
    const double longest = own_.admin_group ? ledger::kNoticeSeconds : kRefreshSeconds;
    request_.take_place();
    // What its owner added before it had a place woke nobody.
    require_wanted();
    while (own_.priority == priority &&
           !watch_.wait({standing.blockers, &process_, {request_.take_place()}},
                        os::Deadline::after(std::min(seconds - asleep.seconds(), longest))) &&
           asleep.seconds() < seconds) {
      require_wanted();
    }
  }

  const ledger::Ledger& ledger_;
  ledger::OwnRequest& request_;
  const ledger::Entry& own_;
  ledger::Watch& watch_;
  const ledger::Offer& offer_;
  CardMeters& meters_;
  const WaitRules& rules_;
  os::ProcessWatch process_{own_.process};
  os::Stopwatch clock_;
  std::map<std::string, Ints> outsiders_;  ///< on each card, at the last look
  double look_seconds_ = kFirstLookSeconds / 2;
};

}  // namespace

void wait_for_turn(const Queueing& queueing, const WaitRules& rules,
                   const std::function<void(const std::string& why)>& on_wait) {
  RequestWaiter(queueing, rules).run(on_wait);
}

void take_more(const Queueing& queueing, const Strings& ignored_programs) {
  RequestWaiter(queueing, {std::nullopt, ignored_programs}).take_more();
}

}  // namespace gpuseat::reserve
