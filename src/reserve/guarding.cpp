#include "reserve/guarding.h"

#include <unistd.h>

#include <climits>

#include "base/archive.h"
#include "ledger/cancellation.h"
#include "os/files.h"
#include "reserve/bookkeeper.h"
#include "reserve/guard_messages.h"
#include "reserve/lender.h"
#include "reserve/tree_watch.h"
#include "scheduler/job.h"

namespace gpuseat::reserve {
namespace {

/// Between background work's looks for somebody who wants its cards.
constexpr double kGivingWayLookSeconds = 0.05;
/// gpuseat's own processes hold locks as they start and end a program, so they get this long to finish that.
constexpr double kLongestSetUpSeconds = 5;
constexpr int kMostFailedReturns = 5;

class Guard {
 public:
  Guard(const Charge& charge, const ledger::Entry& request, os::Descriptor file)
      : charge_(charge),
        ledger_(charge.ledger_directory),
        request_(ledger_, request, std::move(file)),
        offer_(ledger::offer_of(charge.offer, request.cards)) {}

  void start(const os::Channel* deputy) {
    const auto held_back = [&] {
      const bool is_stopped = os::process_status(entry_.process.pid).value_or(os::ProcessStatus()).stopped;
      return is_stopped ? "its process is stopped, so it lets others pass" : "";
    };
    await_turn(
        {terms_.patience_seconds, terms_.ignored_programs, held_back, {}, terms_.claimant.has_value()});
    TreeWatch program = watch_tree({entry_.process, entry_.id});
    if (deputy != nullptr) trust(*deputy);
    if (tell_holdings()) hold(program);
  }

  void take_over(exec::Tree tree, const os::Channel& deputy) {
    trust(deputy);
    if (entry_.background && !entry_.parked) charge_.gate->open();
    TreeWatch program = watch_tree(std::move(tree));
    const bool has_cards = entry_.stage == ledger::Stage::kHolding;
    program.add_time_used(entry_.seconds_used +
                          (has_cards ? os::wall_time() - static_cast<double>(entry_.since) : 0));
    if (entry_.displaced) {
      program.displace("it cannot be parked");
    } else if (!has_cards) {
      leave_cards(program, entry_.parked);
    } else if (entry_.background || !charge_.gate->is_closed()) {
      // It may have been on its way out or back.
      attempt_return(program, [&] { go_on(program); });
    }
    hold(program);
  }

 private:
  [[nodiscard]] Queueing queueing() { return {ledger_, request_, watch_, offer_, meters_}; }

  [[nodiscard]] TreeWatch watch_tree(exec::Tree tree) const {
    return {
        entry_.process, std::move(tree), entry_.time_limit, terms_.warn_signal, charge_.env, say_, [this] {
          charge_.client.send(kNotice);
        }};
  }

  void trust(const os::Channel& deputy) {
    request_.share_file([&deputy](const os::Descriptor& file) { deputy.send("", {file.get()}); });
  }

  [[nodiscard]] bool tell_holdings() const {
    return charge_.client.send(archive::encode(Answer{"", entry_.id, entry_.taken, entry_.cpus}));
  }

  void await_turn(const WaitRules& rules) {
    wait_for_turn(queueing(), rules, [&](const std::string& why) {
      say_("note", sformat("request {} waits for {}: {}", entry_.id, ledger::wanted_text(entry_), why));
    });
  }

  void hold(TreeWatch& program) {
    const std::string job = scheduler::find_job(charge_.env).name();
    Bookkeeper books(terms_.history_directory, job.empty() ? entry_.id : job, meters_, ledger_.path());
    books.follow(entry_);
    ledger_.sweep(false);
    std::optional<exec::Tree> users_tree;
    if (terms_.card_user) users_tree.emplace(*terms_.card_user, "");
    std::optional<Lender> lender;
    if (terms_.lend_after_seconds)
      lender.emplace(queueing(), suspension_, *charge_.gate, users_tree ? *users_tree : program.tree(),
                     *terms_.lend_after_seconds, say_);
    for (bool is_over = false;;) {
      const auto stored = ledger_.find(entry_.id);
      request_.refresh();
      program.set_limit(entry_.time_limit);
      if (entry_.cancelled) program.cancel(request_.canceller());
      if (lender) lender->advance(is_over || program.is_stopping() || !entry_.order.empty());
      const bool is_away = lender && lender->is_away();
      if (!entry_.order.empty() && !is_away) obey(program);
      if (!serve_client()) return;
      if (entry_.background && !program.is_stopping()) give_way_if_wanted(program);
      books.follow(entry_);
      if (entry_.parked && !program.is_stopping()) {
        return_when_free(program);
        continue;
      }
      const os::ProcessWatch* process = program.advance([&] { request_.expire(); });
      is_over = process == nullptr && charge_.client.descriptor() < 0;
      // A Python process lives on after its reservation, and must not stay parked.
      if (is_over && (!is_away || suspension_.moved_out().empty())) return;
      const auto every = [](bool applies, double seconds) {
        return applies ? static_cast<int>(seconds * 1e3) : INT_MAX;
      };
      const int patience =
          std::min({program.next_step().left_ms(), books.due().left_ms(), every(!stored, 0.2),
                    every(entry_.admin_group.has_value(), ledger::kNoticeSeconds),
                    every(entry_.background, kGivingWayLookSeconds),
                    lender ? lender->next_step().left_ms() : INT_MAX});
      watch_.wait({stored ? std::vector{&*stored} : std::vector<const ledger::Entry*>(),
                   process,
                   {charge_.client.descriptor()}},
                  os::Deadline(os::Milliseconds(patience)));
    }
  }

  /// False once the client has released the cards.
  bool serve_client() {
    if (!charge_.client.has_news()) return true;
    const auto message = charge_.client.receive();
    if (message && message->bytes == kRelease) return false;
    try {
      if (!message) {
        charge_.client.close();
      } else if (message->bytes == kTakeMore) {
        take_more(queueing(), terms_.ignored_programs);
      } else {
        give_back(message->bytes);
      }
    } catch (const Error& error) {
      say_("warning", error.what());
    }
    if (message && message->bytes == kTakeMore) static_cast<void>(tell_holdings());
    return true;
  }

  void give_back(const std::string& card) {
    ledger::State state = entry_;
    std::erase(state.taken, card);
    state.cpus = ledger::cpus_of(entry_, state.taken, {}, offer_);
    request_.announce(state);
  }

  void obey(TreeWatch& program) {
    try {
      if (program.is_stopping()) throw Error("the job is being stopped", "see `gpuseat queue`");
      if (!suspension_.loss().empty()) throw Error::relayed(suspension_.loss());
      if (entry_.order.starts_with("suspend") && !entry_.suspended) suspend(program);
      if (entry_.order.starts_with("resume") && entry_.suspended) resume(program);
      request_.answer_order("");
    } catch (const Error& error) {
      request_.answer_order(error.what());
    }
  }

  void suspend(TreeWatch& program) {
    if (!terms_.can_suspend)
      throw Error("this reservation was made from inside a program",
                  "only those of `run`, `batch` and `submit` can be suspended");
    if (entry_.count == 0) throw Error("this job has no GPU to give up", "let it run, or cancel it");
    move_out(program);
    leave_cards(program, false);
    say_("note", "the job is suspended");
  }

  void resume(TreeWatch& program) {
    try {
      request_.resume();
      await_room();
      go_on(program);
    } catch (const Error&) {
      leave_cards(program, false);
      if (!suspension_.loss().empty()) say_("error", suspension_.loss());
      throw;
    }
    say_("note", "the job goes on");
  }

  void move_out(TreeWatch& program) {
    // First, since the program may ask at the very moment at which it is woken.
    charge_.suspended.begin();
    try {
      suspension_.suspend(program.tree());
    } catch (const Error&) {
      charge_.suspended.end();
      throw;
    }
  }

  void leave_cards(TreeWatch& program, bool to_give_way) {
    program.stop_clock();
    if (to_give_way) {
      request_.park(program.seconds_used());
    } else {
      request_.suspend(program.seconds_used(),
                       suspension_.loss().empty() ? "until `gpuseat queue resume`" : suspension_.loss());
    }
    offer_ = ledger::offer_of(charge_.offer, entry_.cards);
    suspension_.stand_down();
  }

  void await_room() {
    await_turn({std::nullopt, terms_.ignored_programs, [] { return ""; },
                std::bind_front(&Suspension::lack_of_room, &suspension_)});
  }

  void go_on(TreeWatch& program) {
    suspension_.resume(program.tree());
    if (entry_.background) charge_.gate->open();
    charge_.suspended.end();
    program.start_clock();
    request_.unpark();
    failed_returns_ = 0;
    suspension_.stand_down();
  }

  void give_way_if_wanted(TreeWatch& program) {
    if (entry_.stage != ledger::Stage::kHolding) return;
    const ledger::Entries all = ledger_.holders();
    if (!ledger::is_crowded(entry_, all)) {
      wanted_ = {};
      const auto lends = [&](const ledger::Entry& other) {
        return other.loan == ledger::Loan::kLent && !common(other.taken, entry_.taken).empty();
      };
      // The lender's next call will wait for this move.
      if (std::ranges::any_of(all, lends)) suspension_.get_ready();
      return;
    }
    const auto is_between_programs = [&] {
      const auto is_own = [](const exec::Member& member) { return member.name.starts_with("gpuseat"); };
      return wanted_.seconds() < kLongestSetUpSeconds &&
             std::ranges::all_of(program.tree().members(), is_own);
    };
    if (is_between_programs()) return;
    try {
      // Or the program could make unmovable memory between the check and the move. It stays closed, since a
      // shell's `fg` may wake a process that has yet to start CUDA.
      charge_.gate->close();
      move_out(program);
    } catch (const Error& error) {
      charge_.gate->open();
      if (is_between_programs()) return;
      request_.displace();
      // If the program still runs now, whoever supervises it will see that line.
      if (!is_between_programs()) program.displace(error.cause());
      return;
    }
    leave_cards(program, true);
    say_("note", "the job gives way, and is parked in main memory");
  }

  void return_when_free(TreeWatch& program) {
    attempt_return(program, [&] {
      await_room();
      go_on(program);
      say_("note", "the job goes on");
    });
    wanted_ = {};
  }

  void attempt_return(TreeWatch& program, const std::function<void()>& steps) {
    try {
      steps();
    } catch (const Cancelled& cancelled) {
      leave_cards(program, true);
      program.cancel(cancelled.administrator());
    } catch (const Error& error) {
      leave_cards(program, entry_.background);
      if (entry_.background && (!suspension_.loss().empty() || ++failed_returns_ >= kMostFailedReturns)) {
        request_.displace();
        program.displace(error.cause());
      }
    }
  }

  const Charge& charge_;
  const Terms& terms_ = charge_.terms;
  const launch::Say& say_ = charge_.say;
  ledger::Ledger ledger_;
  /// These two outlive the request: the next waiter must not wait for them to close.
  ledger::Watch watch_{ledger_};
  CardMeters meters_{charge_.offer};
  ledger::OwnRequest request_;
  const ledger::Entry& entry_ = request_.entry();
  ledger::Offer offer_;  ///< in the order of the request's cards
  Suspension suspension_{entry_, charge_.offer, meters_, charge_.notes, charge_.gate, charge_.env};
  os::Stopwatch wanted_;  ///< since its cards were last seen to be wanted by nobody
  int failed_returns_ = 0;
};

}  // namespace

void guard_request(const Charge& charge, const ledger::Entry& request, os::Descriptor file,
                   const os::Channel* deputy) {
  Guard(charge, request, std::move(file)).start(deputy);
}

void take_over(const Charge& charge, const std::string& id, os::Descriptor file, exec::Tree tree,
               const os::Channel& deputy) {
  ::lseek(file.get(), 0, SEEK_SET);
  auto request = ledger::parse_entry(file.read_all(4 * os::kMebibyte).value_or(""));
  if (!request) return;
  request->id = id;
  // One that it has not answered is read again.
  request->order.clear();
  Guard(charge, *request, std::move(file)).take_over(std::move(tree), deputy);
}

}  // namespace gpuseat::reserve
