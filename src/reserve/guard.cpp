#include "reserve/guard.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "base/archive.h"
#include "ledger/cancellation.h"
#include "os/spawn.h"
#include "reserve/bookkeeper.h"
#include "reserve/suspension.h"
#include "reserve/tree_watch.h"
#include "reserve/waiting.h"
#include "scheduler/job.h"

namespace gpuseat::reserve {

struct Answer {
  std::string refusal;
  std::string id;
  Strings cards;
  IdSet cpus;
  bool is_cancelled = false;
  std::optional<uid_t> administrator = {};  ///< who has cancelled it
};

void members(auto& archive, Answer& answer) {
  auto& [refusal, id, cards, cpus, is_cancelled, administrator] = answer;
  archive(refusal, id, cards, cpus, is_cancelled, administrator);
}

namespace {

constexpr int kChannelDescriptor = 3;
constexpr int kRequestDescriptor = 4;

double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// From a guard, before it signals the program: a status of 0 then no longer means that the work is done.
constexpr std::string_view kNotice = "cut short";
/// To a guard. Any other message names a card to give back.
constexpr std::string_view kTakeMore = "take more";

bool has_notice(const os::Channel& guard) { return guard.has_news() && guard.receive().has_value(); }

os::Channel become_guard(const os::Channel& channel, int request_file = -1) {
  os::keep_only_descriptors({-1, -1, STDERR_FILENO, channel.descriptor(), request_file});
  os::reset_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGTTOU});
  ::prctl(PR_SET_NAME, "gpuseat-guard");
  return os::Channel(os::Descriptor(kChannelDescriptor));
}

/// A stalled reader of standard error must not hold up the queue or a time limit.
launch::Say unless_stalled(const launch::Say& say) {
  return [say](std::string_view kind, const std::string& text) {
    if (pollfd errors{STDERR_FILENO, POLLOUT, 0}; ::poll(&errors, 1, 0) > 0) say(kind, text);
  };
}

class Guard {
 public:
  Guard(const std::string& ledger_directory, const Terms& terms, const ledger::Entry& request,
        os::Descriptor file, const ledger::Offer& offer, const Environment& env, launch::Say say,
        const SuspendedTime& suspended)
      : ledger_(ledger_directory),
        meters_(offer),
        request_(ledger_, request, std::move(file)),
        terms_(terms),
        offer_(offer),
        env_(env),
        say_(std::move(say)),
        suspended_(suspended) {}

  void run(os::Channel& client) {
    const auto held_back = [&] {
      const bool is_stopped = os::process_status(entry_.process.pid).value_or(os::ProcessStatus()).stopped;
      return is_stopped ? "its process is stopped, so it lets others pass" : "";
    };
    await_turn(
        {terms_.patience_seconds, terms_.ignored_programs, held_back, {}, terms_.claimant.has_value()});
    TreeWatch program(entry_.process, entry_.id, entry_.time_limit, terms_.warn_signal, env_, say_,
                      [&] { client.send(kNotice); });
    if (!tell_holdings(client)) return;
    const std::string job = scheduler::find_job(env_).name();
    Bookkeeper books(terms_.history_directory, job.empty() ? entry_.id : job, meters_, ledger_.path());
    books.follow(entry_);
    ledger_.sweep(false);
    hold(program, books, client);
  }

 private:
  [[nodiscard]] bool tell_holdings(const os::Channel& client) const {
    return client.send(archive::encode(Answer{"", entry_.id, entry_.taken, entry_.cpus}));
  }

  void await_turn(const WaitRules& rules) {
    wait_for_turn({ledger_, request_, watch_, offer_, meters_}, rules, [&](const std::string& why) {
      say_("note", sformat("request {} waits for {}: {}", entry_.id, ledger::wanted_text(entry_), why));
    });
  }

  void hold(TreeWatch& program, Bookkeeper& books, os::Channel& client) {
    for (;;) {
      const auto stored = ledger_.find(entry_.id);
      request_.refresh();
      program.set_limit(entry_.time_limit);
      if (entry_.cancelled) program.cancel(request_.canceller());
      if (!entry_.order.empty()) obey(program);
      if (client.has_news()) {
        const auto message = client.receive();
        if (message && message->bytes == kTakeMore) grow(client);
        if (message && message->bytes != kTakeMore) give_back(message->bytes);
        if (!message) client.close();
      }
      const os::ProcessWatch* process = program.advance([&] { request_.expire(); });
      if (process == nullptr && client.descriptor() < 0) return;
      books.follow(entry_);
      const int patience =
          std::min({program.next_step().left_ms(), books.due().left_ms(), stored ? INT_MAX : 200,
                    entry_.admin_group ? os::Deadline::after(ledger::kNoticeSeconds).left_ms() : INT_MAX});
      watch_.wait({stored ? std::vector{&*stored} : std::vector<const ledger::Entry*>(),
                   process,
                   {client.descriptor()}},
                  os::Deadline(os::Milliseconds(patience)));
    }
  }

  void grow(const os::Channel& client) {
    try {
      take_more({ledger_, request_, watch_, offer_, meters_}, terms_.ignored_programs);
    } catch (const Error& error) {
      say_("warning", error.what());
    }
    static_cast<void>(tell_holdings(client));
  }

  void give_back(const std::string& card) {
    ledger::State state = entry_;
    std::erase(state.taken, card);
    state.cpus = ledger::cpus_of(entry_, state.taken, {}, offer_);
    try {
      request_.announce(state);
    } catch (const Error&) {
      return;  // on a full disk the card stays held
    }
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
    ledger::Offer held{offer_.node};
    double gpu_mib = 0;
    for (const std::string& card : entry_.taken) {
      const int at = position(entry_.cards, card);
      held.gpus.push_back(offer_.gpus[at]);
      held.cpus.push_back(offer_.cpus[at]);
      if (offer_.node.gpus[offer_.gpus[at]].vendor != Vendor::kNvidia)
        throw Error("only NVIDIA's driver can suspend a job", "let it run, or cancel it");
      const gpu::Reading reading = meters_.read(card);
      gpu_mib += reading.values[gpu::kMemoryUsed].value_or(0);
    }
    // First, since the program may ask at the very moment at which it is woken.
    suspended_.begin();
    try {
      suspension_.suspend(program.tree(), held, gpu_mib);
    } catch (const Error&) {
      suspended_.end();
      throw;
    }
    program.stop_clock();
    offer_ = std::move(held);
    give_up_cards(program);
    say_("note", "the job is suspended");
  }

  void give_up_cards(const TreeWatch& program) {
    request_.suspend(program.seconds_used(),
                     suspension_.loss().empty() ? "until `gpuseat queue resume`" : suspension_.loss());
  }

  void resume(TreeWatch& program) {
    try {
      request_.resume();
      await_turn({std::nullopt, terms_.ignored_programs, [] { return ""; },
                  [&](const std::string& card, const gpu::Reading& reading) {
                    return suspension_.lack_of_room(position(entry_.cards, card), reading);
                  }});
      suspension_.resume(program.tree(), offer_);
    } catch (const Error&) {
      give_up_cards(program);
      if (!suspension_.loss().empty()) say_("error", suspension_.loss());
      throw;
    }
    suspended_.end();
    program.start_clock();
    say_("note", "the job goes on");
  }

  ledger::Ledger ledger_;
  /// These two outlive the request: the next waiter must not wait for them to close.
  ledger::Watch watch_{ledger_};
  CardMeters meters_;
  ledger::OwnRequest request_;
  const ledger::Entry& entry_ = request_.entry();
  const Terms& terms_;
  ledger::Offer offer_;  ///< in the order of the request's cards
  const Environment& env_;
  launch::Say say_;
  const SuspendedTime& suspended_;
  Suspension suspension_{env_};
};

}  // namespace

SuspendedTime::SuspendedTime() {
  void* page = ::mmap(nullptr, sizeof(*sum_), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) throw std::bad_alloc();
  sum_.reset(new (page) std::atomic<double>(0),
             [](std::atomic<double>* sum) { ::munmap(sum, sizeof(*sum)); });
}

void SuspendedTime::begin() const { *sum_ = seconds() - monotonic_seconds(); }
void SuspendedTime::end() const { *sum_ = seconds(); }

double SuspendedTime::seconds() const {
  const double sum = *sum_;
  return sum < 0 ? sum + monotonic_seconds() : sum;
}

CardGuard::CardGuard(const std::string& ledger_directory, const Terms& terms, const ledger::Entry& request,
                     os::Descriptor file, const ledger::Offer& offer, const Environment& env,
                     const launch::Say& say) {
  auto ends = os::Channel::make();
  os::fork_detached([&] {
    os::Channel client = become_guard(ends.second, file.get());
    try {
      Guard(ledger_directory, terms, request, os::Descriptor(file ? kRequestDescriptor : -1), offer, env,
            unless_stalled(say), suspended_)
          .run(client);
    } catch (const Cancelled& cancelled) {
      client.send(archive::encode(
          Answer{.id = cancelled.id(), .is_cancelled = true, .administrator = cancelled.administrator()}));
    } catch (const Error& error) {
      client.send(archive::encode(Answer{error.what()}));
    }
    return 0;
  });
  file.close();
  ends.second.close();
  const auto message = guard_.emplace(std::move(ends.first)).receive();
  const auto answer = message ? archive::decode<Answer>(message->bytes) : std::nullopt;
  if (!answer) throw GuardKilled();
  if (answer->is_cancelled) throw Cancelled(answer->id, answer->administrator);
  if (!answer->refusal.empty()) throw Error::relayed(answer->refusal);
  std::tie(id_, cards_, cpus_) = std::tie(answer->id, answer->cards, answer->cpus);
}

void CardGuard::take_more() {
  guard_->send(kTakeMore);
  auto message = guard_->receive();
  for (; message && message->bytes == kNotice; message = guard_->receive()) had_notice_ = true;
  if (const auto answer = message ? archive::decode<Answer>(message->bytes) : std::nullopt)
    std::tie(cards_, cpus_) = std::tie(answer->cards, answer->cpus);
}

bool CardGuard::cut_short() const { return had_notice_ || has_notice(*guard_); }

TimeLimit::TimeLimit(const Terms& terms, const Environment& env, const launch::Say& say)
    : id_(ledger::random_id()) {
  auto ends = os::Channel::make();
  std::optional<os::Channel> client;
  // Made before the program can start anything.
  TreeWatch program_tree(os::own_process(), id_, terms.time_limit_seconds, terms.warn_signal, env,
                         unless_stalled(say), [&] { client->send(kNotice); });
  os::fork_detached([&] {
    client.emplace(become_guard(ends.second));
    while (const os::ProcessWatch* process = program_tree.advance())
      static_cast<void>(process->wait(program_tree.next_step()));
    return 0;
  });
  guard_.emplace(std::move(ends.first));
}

bool TimeLimit::cut_short() const { return has_notice(*guard_); }

}  // namespace gpuseat::reserve
