#include "reserve/waiting.h"

#include <cmath>

#include "base/error.h"
#include "ledger/turns.h"
#include "monitor/meters.h"

namespace gpuseat::reserve {
namespace {

constexpr double kTouchSeconds = 3600;
/// The driver tells of no process that leaves, so it is asked: soon at first, for a holder's last children.
constexpr double kFirstLookSeconds = 0.02;
constexpr double kLastLookSeconds = 2;
/// How long past its patience a request waits to see what others leave who came just before it.
constexpr double kSettlingSeconds = 3;

class Waiter {
 public:
  Waiter(const Ledger& ledger, Entry& entry, Watch& watch, const Wish& wish)
      : ledger_(ledger), entry_(entry), own_(entry.request()), watch_(watch), wish_(wish) {}

  Ints run() {
    for (;;) {
      const std::vector<Request> all = ledger_.requests();
      const Request& stored = still_wanted(all);
      Standing standing = standing_of(own_, all);
      const Strings outsiders =
          standing.behind_others
              ? Strings()
              : filtered(standing.open, [&](const std::string& card) { return in_use(card); });
      std::erase_if(standing.open, [&](const std::string& card) { return holds(outsiders, card); });
      if (length(standing.open) >= own_.count) {
        if (Ints gpus = take(standing.open); !gpus.empty()) return gpus;
        continue;
      }
      entry_.announce(Stage::kWaiting, outsiders);
      if (stored.outsiders != outsiders) continue;
      standing.blockers.push_back(&stored);
      watch_.wait(standing.blockers, os::Deadline::after(next_look(all)));
      entry_.touch();
    }
  }

 private:
  [[nodiscard]] const Request& still_wanted(const std::vector<Request>& all) const {
    const auto stored =
        std::find_if(all.begin(), all.end(), [&](const Request& one) { return one.id == own_.id; });
    if (stored != all.end() && !stored->cancelled && !watch_.process_ended()) return *stored;
    throw Error(sformat("request {} was cancelled", own_.id), "run the command again to queue anew");
  }

  /// An idle MPS server uses nothing.
  bool in_use(const std::string& card) {
    if (meters_.empty()) meters_ = monitor::meters_for(wish_.node, wish_.gpus, monitor::Detail::kProcesses);
    return meters_[position(own_.cards, card)]->read().values[gpu::kProcesses] > 0;
  }

  /// Each announces before it looks, so of two that take a card at least one sees the other and steps back.
  Ints take(const Strings& open) {
    Ints free;
    for (const std::string& card : open) free.push_back(wish_.gpus[position(own_.cards, card)]);
    Ints gpus = close_together(wish_.node, free, own_.count);
    Strings cards;
    for (const int gpu : gpus) cards.push_back(own_.cards[position(wish_.gpus, gpu)]);
    entry_.announce(Stage::kTaking, cards);
    const bool contested = is_contested(own_, ledger_.requests());
    entry_.announce(contested ? Stage::kWaiting : Stage::kHolding, contested ? Strings() : cards);
    return contested ? Ints() : gpus;
  }

  /// The seconds after which to look again though no request has changed. Throws when it is time to give up.
  double next_look(const std::vector<Request>& all) {
    look_seconds_ =
        own_.outsiders.empty() ? kFirstLookSeconds / 2 : std::min(look_seconds_ * 2, kLastLookSeconds);
    const double seconds = own_.outsiders.empty() ? kTouchSeconds : look_seconds_;
    const double left = wish_.patience_seconds.value_or(HUGE_VAL) - clock_.seconds();
    if (left > 0) {
      if (!said_why_ && clock_.seconds() < kQuietSeconds) return std::min({seconds, left, kQuietSeconds});
      if (!std::exchange(said_why_, true)) wish_.on_first_wait(why_waiting(own_, all));
      return std::min(seconds, left);
    }
    if (left > -kSettlingSeconds && is_unsettled(own_, all)) return kFirstLookSeconds;
    throw Error(sformat("{} {} not free{}: {}", counted(own_.count, "GPU"), own_.count == 1 ? "is" : "are",
                        wish_.patience_seconds > 0 ? " after " + duration_text(clock_.seconds()) : "",
                        why_waiting(own_, all)),
                "see `gpuseat queue`, or wait longer");
  }

  static constexpr double kQuietSeconds = 0.25;

  const Ledger& ledger_;
  Entry& entry_;
  const Request& own_;
  Watch& watch_;
  const Wish& wish_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
  os::Stopwatch clock_;
  double look_seconds_ = kFirstLookSeconds / 2;
  bool said_why_ = false;
};

}  // namespace

Ints wait_for_turn(const Ledger& ledger, Entry& entry, Watch& watch, const Wish& wish) {
  return Waiter(ledger, entry, watch, wish).run();
}

}  // namespace gpuseat::reserve
