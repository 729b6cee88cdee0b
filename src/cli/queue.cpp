#include "cli/queue.h"

#include <array>

#include "cli/messages.h"
#include "config/options.h"
#include "ledger/watch.h"
#include "report/queue_views.h"
#include "reserve/terms.h"

namespace gpuseat::cli {
namespace {

constexpr std::array kListOptions{config::OptionSpec{"json", "", "print JSON", config::OptionSpec::kFlagOnly},
                                  config::kLedgerOption};
constexpr std::array kRequestOptions{config::kLedgerOption};
/// A program that outlasts its warning and SIGTERM takes this long to stop.
constexpr os::Milliseconds kLongestStop{90000};

int list(const Invocation& call) {
  const ledger::Ledger ledger(call.settings.text("reserve-dir"));
  ledger.sweep(true);
  ledger::Entries entries = ledger.requests();
  append(entries, filtered(ledger.users(), [](const ledger::Entry& entry) {
           return entry.kind != ledger::Kind::kReservation && !entry.taken.empty();
         }));
  print(call.settings.is_on("json") ? report::queue_json(entries) : report::queue_text(entries));
  return 0;
}

int cancel(const Invocation& call) {
  const Strings ids = queue_words(call);
  if (ids.empty()) throw Error("no request is named", "give its id from `gpuseat queue`");
  const ledger::Ledger ledger(call.settings.text("reserve-dir"));
  for (const std::string& id : ids) ledger.tell_guard(ledger.own_request(id), ledger::entry_line("cancel"));
  const os::Deadline deadline(kLongestStop);
  for (const std::string& id : ids) {
    for (os::Backoff backoff; ledger.find(id);) {
      if (!backoff.wait(deadline))
        throw Error(sformat("request {} is cancelled but has not ended", id), "see `gpuseat queue`");
    }
  }
  return 0;
}

/// A request that a command names, and the word after its id.
struct Addressed {
  ledger::Ledger ledger;
  ledger::Entry request;
  config::Setting value;
};

/// `value` is what the command's usage calls the word after the id, or empty if it takes none.
Addressed address(const Invocation& call, std::string_view verb, const std::string& value = "") {
  const Strings given = queue_words(call);
  if (given.size() != (value.empty() ? 1 : 2)) {
    throw Error(
        sformat("`gpuseat queue {}` takes one request's id{}", verb, value.empty() ? "" : " and " + value),
        "see `gpuseat queue` for the ids");
  }
  ledger::Ledger ledger(call.settings.text("reserve-dir"));
  ledger::Entry request = ledger.own_request(given.front());
  return {std::move(ledger), std::move(request), {{given.back()}, value}};
}

int set_priority(const Invocation& call) {
  const auto [ledger, request, value] = address(call, "priority", "the priority");
  const int priority = reserve::permitted_priority(value, call.tables);
  ledger.tell_guard(request, ledger::entry_line("priority", std::to_string(priority)));
  return 0;
}

int extend(const Invocation& call) {
  const auto [ledger, request, value] = address(call, "extend", "the time");
  if (!request.time_limit)
    throw Error(sformat("request {} has no time limit", request.id), "it needs no more time");
  if (request.expired)
    throw Error(sformat("the time limit of request {} has been reached", request.id), "queue it again");
  const double limit = reserve::extended_limit(*request.time_limit, value, call.tables);
  ledger.tell_guard(request, ledger::entry_line("time-limit", sformat("{}", limit)));
  print(sformat("The time limit of {} is now {}.\n", request.id, duration_text(limit)));
  return 0;
}

/// Returns once the guard has carried it out, which it does even if this process is ended.
int give_order(const Addressed& addressed, std::string_view verb) {
  const ledger::Entry& request = addressed.request;
  if (!request.order.empty() && !request.answer.starts_with(words(request.order).back()))
    throw Error(sformat("request {} is still about to {}", request.id, words(request.order).front()),
                "see `gpuseat queue`");
  const std::string order = ledger::random_id();
  addressed.ledger.tell_guard(request, ledger::entry_line("order", sformat("{} {}", verb, order)));
  ledger::Watch watch(addressed.ledger);
  for (;;) {
    const ledger::Entry now = addressed.ledger.own_request(request.id);
    if (now.answer == order) return 0;
    if (now.answer.starts_with(order)) throw Error::relayed(now.answer.substr(order.size() + 1));
    watch.wait({{&now}}, os::Deadline::never());
  }
}

int suspend(const Invocation& call) {
  const Addressed addressed = address(call, "suspend");
  if (addressed.request.stage != ledger::Stage::kHolding && !addressed.request.suspended)
    throw Error(sformat("request {} is waiting, not running", addressed.request.id),
                "lower its priority, or cancel it");
  return give_order(addressed, "suspend");
}

int resume(const Invocation& call) {
  const Addressed addressed = address(call, "resume");
  if (!addressed.request.suspended)
    throw Error(sformat("request {} is not suspended", addressed.request.id), "see `gpuseat queue`");
  return give_order(addressed, "resume");
}

// The longer names first, since the first that matches is run.
constexpr auto kQueueCommands = std::to_array<Command>({
    {"queue cancel", "Withdraw a request of yours, and stop its program if that runs",
     "gpuseat queue cancel ID...", kRequestOptions, true, cancel, true, kSettingsFiles},
    {"queue priority", "Move a waiting request of yours forward or back", "gpuseat queue priority ID N",
     kRequestOptions, true, set_priority, true, kSettingsFiles},
    {"queue extend", "Add to the time limit of a request of yours", "gpuseat queue extend ID TIME",
     kRequestOptions, true, extend, true, kSettingsFiles},
    {"queue suspend", "Move a running job's GPU state to host memory, and free its GPU",
     "gpuseat queue suspend ID", kRequestOptions, true, suspend, true, kSettingsFiles},
    {"queue resume", "Wait for a suspended job's GPU, and let the job go on", "gpuseat queue resume ID",
     kRequestOptions, true, resume, true, kSettingsFiles},
    {"queue", "Show who holds and who waits for GPUs, and why", "gpuseat queue [--json]", kListOptions, false,
     list, false, kSettingsFiles},
});

}  // namespace

std::span<const Command> queue_commands() { return kQueueCommands; }

}  // namespace gpuseat::cli
