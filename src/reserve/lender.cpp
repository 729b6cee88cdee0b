#include "reserve/lender.h"

namespace gpuseat::reserve {
namespace {

using ledger::Loan;

// Between looks at the gate: while a call may be waiting, while the cards are on offer, and at most.
constexpr double kAwayLookSeconds = 0.02;
constexpr double kOfferLookSeconds = 0.2;
constexpr double kLongestGateLookSeconds = 5;
/// Between looks at who is on lent cards.
constexpr double kLoanCheckSeconds = 0.5;
/// The next background job comes within this time, if there is one.
constexpr double kLongestUnborrowedSeconds = 5;
/// One that has yet to use its GPU may be about to, and has not shown that its calls are seen.
constexpr double kStartingSeconds = 60;
constexpr double kRefusalSeconds = 60;
constexpr double kRestoreRetrySeconds = 1;

bool is_stopped(int pid) { return os::process_status(pid).value_or(os::ProcessStatus()).stopped; }

}  // namespace

Lender::Lender(const Queueing& queueing, Suspension& suspension, const meter::Gate& gate, exec::Tree& tree,
               double idle_seconds, launch::Say say)
    : queueing_(queueing),
      own_(queueing.request.entry()),
      suspension_(suspension),
      gate_(gate),
      tree_(tree),
      idle_seconds_(idle_seconds),
      say_(std::move(say)) {
  announce(Loan::kNone);
}

void Lender::advance(bool is_wanted) {
  if (gate_.take_use() || is_wanted || (own_.loan == Loan::kLent && loan_has_ended())) {
    idle_ = {};
    announce(Loan::kNone);
  }
  if (own_.loan == Loan::kOffered) return park_if_asked();
  if (own_.loan == Loan::kLent || own_.stage != ledger::Stage::kHolding || !next_try_.passed()) return;
  if (is_away()) return come_back();
  if (idle_.seconds() >= std::max(idle_seconds_, gate_.processes().empty() ? kStartingSeconds : 0)) offer();
}

os::Deadline Lender::next_step() const {
  if (is_away()) return os::Deadline::after(kAwayLookSeconds);
  return os::Deadline::after(own_.loan == Loan::kOffered
                                 ? kOfferLookSeconds
                                 : std::clamp(idle_seconds_ / 8, kAwayLookSeconds, kLongestGateLookSeconds));
}

void Lender::announce(Loan loan) {
  if (loan == own_.loan) return;
  ledger::State state = own_;
  state.lent_since = os::wall_time();
  state.lent_before = own_.seconds_lent(state.lent_since);
  state.loan = loan;
  queueing_.request.announce(state);
}

/// A long kernel makes no calls either. The driver cannot reach a process that Ctrl-Z has stopped.
bool Lender::is_at_rest() {
  const auto is_busy = [&](const std::string& card) {
    return queueing_.meters.read(card).values[gpu::kUtilisation] > 0;
  };
  return std::ranges::none_of(own_.taken, is_busy) && std::ranges::none_of(gate_.processes(), is_stopped);
}

void Lender::offer() {
  if (!is_at_rest()) return;
  try {
    suspension_.require_movable(tree_.members());
  } catch (const Error& error) {
    return refuse(error);
  }
  announce(Loan::kOffered);
}

void Lender::park_if_asked() {
  const ledger::Entries all = queueing_.ledger.holders();
  const auto asks = [&](const ledger::Entry& other) {
    return other.background && !common(other.taken, own_.taken).empty() && ledger::is_crowded(other, all);
  };
  if (std::ranges::none_of(all, asks)) return;
  gate_.close();
  if (gate_.take_use() || !is_at_rest()) {
    gate_.open();
    idle_ = {};
    return announce(Loan::kNone);
  }
  try {
    const exec::Members members = tree_.members();
    suspension_.require_movable(members);
    suspension_.move_out(members);
    if (const exec::Members strays = suspension_.strays(members); !strays.empty())
      throw Error(sformat("the driver does not move process {}", strays.front().id.pid),
                  "see `gpuseat doctor`");
  } catch (const Error& error) {
    announce(Loan::kNone);
    if (suspension_.moved_out().empty()) {
      gate_.open();
      suspension_.stand_down();
      refuse(error);
    }
    return;
  }
  unborrowed_ = {};
  // A call that has come meanwhile would only send the borrower away again.
  announce(gate_.take_use() ? Loan::kNone : Loan::kLent);
}

bool Lender::loan_has_ended() {
  if (!next_check_.passed()) return false;
  next_check_ = os::Deadline::after(kLoanCheckSeconds);
  const auto borrows = [&](const ledger::Entry& other) {
    return other.background && !common(other.taken, own_.taken).empty();
  };
  if (std::ranges::any_of(queueing_.ledger.holders(), borrows)) unborrowed_ = {};
  // A new process may have found the driver by a way of its own.
  return unborrowed_.seconds() > kLongestUnborrowedSeconds || !suspension_.strays(tree_.members()).empty();
}

void Lender::come_back() {
  const Ints moved = suspension_.moved_out();
  const ledger::Entries all = queueing_.ledger.holders();
  // One whose guard has gone will not leave, so only its memory counts.
  if (ledger::is_crowded(own_, filtered(all, [](const ledger::Entry& other) { return other.guarded; })) ||
      !queueing_.request.held_unseen(own_.taken, all).empty() || std::ranges::any_of(moved, is_stopped))
    return;
  try {
    for (const std::string& card : own_.taken) {
      const std::string lack = suspension_.lack_of_room(card, queueing_.meters.read(card));
      if (lack.empty()) continue;
      if (unborrowed_.seconds() > kLongestUnborrowedSeconds)
        say_once(sformat("the program waits for the memory of GPU {}; see `gpuseat queue` for who has it",
                         own_.labels_of({card})));
      return;
    }
    suspension_.move_in();
  } catch (const Error& error) {
    say_once(error.what());
    next_try_ = os::Deadline::after(kRestoreRetrySeconds);
    if (suspension_.loss().empty()) return;
    idle_seconds_ = HUGE_VAL;
  }
  gate_.open();
  idle_ = {};
  suspension_.stand_down();
}

void Lender::refuse(const Error& why) {
  say_once(sformat("the idle GPU is not lent, since {}; --lend-after never stops the attempts", why.cause()));
  next_try_ = os::Deadline::after(std::max(kRefusalSeconds, idle_seconds_));
}

void Lender::say_once(const std::string& warning) {
  if (std::exchange(said_, warning) != warning) say_("warning", warning);
}

}  // namespace gpuseat::reserve
