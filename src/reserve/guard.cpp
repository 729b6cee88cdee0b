#include "reserve/guard.h"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/archive.h"
#include "exec/stop.h"
#include "os/spawn.h"
#include "reserve/waiting.h"

namespace gpuseat::reserve {

struct Answer {
  std::string refusal;
  std::string id;
  Strings cards;
  IdSet cpus;
};

void members(auto& archive, Answer& answer) {
  auto& [refusal, id, cards, cpus] = answer;
  archive(refusal, id, cards, cpus);
}

namespace {

/// No event tells of an orphan that detaches itself.
constexpr double kOrphanLookSeconds = 1;
constexpr double kShortestWarningSeconds = 1;
constexpr int kChannelDescriptor = 3;

void become_guard(int channel) {
  os::keep_only_descriptors({-1, -1, STDERR_FILENO, channel});
  os::reset_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGTTOU});
  ::prctl(PR_SET_NAME, "gpuseat-guard");
}

/// A stalled reader of standard error must not hold up the queue or a time limit.
launch::Say unless_stalled(const launch::Say& say) {
  return [say](std::string_view kind, const std::string& text) {
    if (pollfd errors{STDERR_FILENO, POLLOUT, 0}; ::poll(&errors, 1, 0) > 0) say(kind, text);
  };
}

/// Follows a program's tree to its end, and stops it at the time limit or when told to.
class TreeWatch {
 public:
  TreeWatch(const os::ProcessId& program, const std::string& mark, std::optional<double> limit,
            const Environment& env, launch::Say say)
      : tree_(program, mark),
        stop_(tree_, env),
        program_(program),
        say_(std::move(say)),
        limit_(limit.value_or(HUGE_VAL)) {}

  /// Does what is due. Returns a process of the tree to wait for, or null if there is none now.
  const os::ProcessWatch* advance() {
    if (!watched_ || watched_->ended() || watched_->process() != program_) watch_next();
    const double now = clock_.seconds();
    if (watched_ && !stop_.has_begun() && now >= limit_) {
      say_("error",
           sformat(
               "the time limit of {} is reached, so the program is stopped; ask for more with --time-limit",
               duration_text(limit_)));
      stop_.begin(exec::Step::kAsk);
    } else if (watched_ && !stop_.has_begun() && now >= warning_time() && !std::exchange(warned_, true)) {
      exec::warn(tree_.members());
      say_("warning", sformat("the time limit ends in {}", duration_text(exec::warning_seconds(limit_))));
    }
    stop_.advance();
    return watched_ ? &*watched_ : nullptr;
  }

  [[nodiscard]] os::Deadline next_step() const {
    const double due = stop_.has_begun() ? stop_.due().left_ms() / 1e3
                                         : (warned_ ? limit_ : warning_time()) - clock_.seconds();
    if (!watched_) return os::Deadline::after(kOrphanLookSeconds);
    return os::Deadline::after(watched_->process() == program_ ? due : std::min(due, kOrphanLookSeconds));
  }

  void cancel() {
    if (stop_.has_begun()) return;
    say_("error", "the reservation was cancelled, so the program is stopped");
    const double seconds = std::max(exec::warning_seconds(clock_.seconds()), kShortestWarningSeconds);
    stop_.begin(warned_ ? exec::Step::kAsk : exec::Step::kWarn, std::min(seconds, limit_ - clock_.seconds()));
  }

 private:
  [[nodiscard]] double warning_time() const { return limit_ - exec::warning_seconds(limit_); }

  void watch_next() {
    watched_.reset();
    if (os::is_running(program_)) return static_cast<void>(watched_.emplace(program_));
    // Whoever reads the program's errors must not wait for its orphans.
    ::dup2(STDOUT_FILENO, STDERR_FILENO);
    if (const exec::Members left = tree_.members(); !left.empty()) watched_.emplace(left.front().id);
  }

  exec::Tree tree_;
  exec::Stop stop_;
  os::ProcessId program_;
  launch::Say say_;
  double limit_;
  os::Stopwatch clock_;
  std::optional<os::ProcessWatch> watched_;
  bool warned_ = false;
};

void give_back(ledger::OwnRequest& request, const std::string& card, const ledger::Offer& offer) {
  ledger::State state = request.entry();
  std::erase(state.taken, card);
  state.cpus = ledger::cpus_of(request.entry(), state.taken, {}, offer);
  try {
    request.announce(state);
  } catch (const Error&) {
    return;  // on a full disk the card stays held
  }
}

void hold(const ledger::Ledger& ledger, ledger::OwnRequest& request, ledger::Watch& watch,
          const ledger::Offer& offer, TreeWatch& program_tree, os::Channel& client) {
  for (;;) {
    request.refresh();
    if (request.entry().cancelled) program_tree.cancel();
    if (client.has_news()) {
      const auto message = client.receive();
      if (message) give_back(request, message->bytes, offer);
      if (!message) client.close();
    }
    const os::ProcessWatch* process = program_tree.advance();
    if (process == nullptr && client.descriptor() < 0) return;
    const auto stored = ledger.find(request.entry().id);
    if (stored && stored->cancelled != request.entry().cancelled) continue;
    const os::Deadline step = program_tree.next_step();
    watch.wait(
        {stored ? std::vector{&*stored} : std::vector<const ledger::Entry*>(), process, client.descriptor()},
        stored ? step : os::Deadline(os::Milliseconds(std::min(step.left_ms(), 200))));
  }
}

}  // namespace

Grant::Grant(const std::string& ledger_directory, const Terms& terms, const ledger::Entry& request,
             const ledger::Offer& offer, const Environment& env, const launch::Say& say) {
  auto ends = os::Channel::make();
  os::fork_detached([&] {
    become_guard(ends.second.descriptor());
    os::Channel client{os::Descriptor(kChannelDescriptor)};
    const launch::Say tell = unless_stalled(say);
    try {
      ledger::Ledger ledger(ledger_directory);
      // Outlives the request: the next waiter must not wait for it to close.
      ledger::Watch watch(ledger);
      ledger::OwnRequest own(ledger, request);
      const ledger::Entry& entry = own.entry();
      wait_for_turn(ledger, own, watch, offer, terms, [&](const std::string& why) {
        tell("note", sformat("request {} waits for {}: {}", entry.id, ledger::wanted_text(entry), why));
      });
      TreeWatch program_tree(request.process, entry.id, terms.time_limit_seconds, env, tell);
      if (!client.send(archive::encode(Answer{"", entry.id, entry.taken, entry.cpus}))) return 0;
      ledger.sweep(false);
      hold(ledger, own, watch, offer, program_tree, client);
    } catch (const Error& error) {
      client.send(archive::encode(Answer{error.what()}));
    }
    return 0;
  });
  ends.second.close();
  guard_.emplace(std::move(ends.first));
  const auto message = guard_->receive();
  const auto answer = message ? archive::decode<Answer>(message->bytes) : std::nullopt;
  if (!answer) throw Error("the process that queues for the GPUs was killed", "run the command again");
  if (!answer->refusal.empty()) throw Error::relayed(answer->refusal);
  std::tie(id_, cards_, cpus_) = std::tie(answer->id, answer->cards, answer->cpus);
}

std::string guard_time_limit(double seconds, const Environment& env, const launch::Say& say) {
  std::string mark = ledger::random_id();
  // Made before the program can start anything.
  TreeWatch program_tree(os::own_process(), mark, seconds, env, unless_stalled(say));
  os::fork_detached([&] {
    become_guard(-1);
    while (const os::ProcessWatch* process = program_tree.advance())
      static_cast<void>(process->wait(program_tree.next_step()));
    return 0;
  });
  return mark;
}

}  // namespace gpuseat::reserve
