#include "reserve/guard.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/archive.h"
#include "os/spawn.h"
#include "reserve/deputy.h"
#include "reserve/guard_messages.h"
#include "reserve/guarding.h"
#include "reserve/tree_watch.h"
#include "reserve/waiting.h"

namespace gpuseat::reserve {
namespace {

constexpr int kChannelDescriptor = 3;
constexpr int kRequestDescriptor = 4;

double monotonic_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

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

/// Returns whether it has ended without an error.
bool serve(const os::Channel& client, const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Cancelled& cancelled) {
    client.send(archive::encode(
        Answer{.id = cancelled.id(), .is_cancelled = true, .administrator = cancelled.administrator()}));
  } catch (const Error& error) {
    client.send(archive::encode(Answer{error.what()}));
  }
  return false;
}

void guard_with_deputy(const Charge& charge, ledger::Entry request, os::Descriptor file) {
  if (request.id.empty()) request.id = ledger::random_id();
  const exec::Tree tree(request.process, request.id);
  const auto guard = [&](const os::Channel& deputy, os::Descriptor left) {
    const auto work = [&] {
      if (left) return take_over(charge, request.id, std::move(left), tree, deputy);
      guard_request(charge, request, std::move(file), &deputy);
    };
    return serve(charge.client, work) ? 0 : 1;
  };
  watch_over(guard, [&] {
    file.close();
    // Whoever reads the program's errors must not wait for this process.
    ::dup2(STDOUT_FILENO, STDERR_FILENO);
  });
  // For a process that has not started CUDA, and outlives the reservation.
  charge.gate->open();
}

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
  if (terms.background || terms.lend_after_seconds) gate_.emplace(!terms.background);
  auto ends = os::Channel::make();
  os::fork_detached([&] {
    os::Channel client = become_guard(ends.second, file.get());
    const Charge charge{ledger_directory,          terms, offer, env, unless_stalled(say), suspended_,
                        gate_ ? &*gate_ : nullptr, client};
    os::Descriptor kept(file ? kRequestDescriptor : -1);
    if (gate_) {
      guard_with_deputy(charge, request, std::move(kept));
    } else {
      serve(client, [&] { guard_request(charge, request, std::move(kept), nullptr); });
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

void CardGuard::release() const {
  // A guard that is killed may take the message with it, and its successor must have one too.
  for (os::Backoff backoff; guard_->send(kRelease); backoff.wait(os::Deadline::never())) {
    if (guard_->has_news() && !guard_->receive()) return;
  }
}

bool CardGuard::cut_short() const { return had_notice_ || has_notice(*guard_); }

TimeLimit::TimeLimit(const Terms& terms, const Environment& env, const launch::Say& say)
    : id_(ledger::random_id()) {
  auto ends = os::Channel::make();
  std::optional<os::Channel> client;
  // Made before the program can start anything.
  TreeWatch program_tree(os::own_process(), {os::own_process(), id_}, terms.time_limit_seconds,
                         terms.warn_signal, env, unless_stalled(say), [&] { client->send(kNotice); });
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
