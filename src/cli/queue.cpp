#include <array>

#include "cli/command.h"
#include "cli/messages.h"
#include "config/options.h"
#include "ledger/ledger.h"
#include "report/queue_views.h"

namespace gpuseat::cli {
namespace {

constexpr std::array kListOptions{config::OptionSpec{"json", "", "print JSON", config::OptionSpec::kFlagOnly},
                                  config::kLedgerOption};
constexpr std::array kCancelOptions{config::kLedgerOption};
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
  Strings ids = call.files;
  append(ids, call.operands);
  if (ids.empty()) throw Error("no request is named", "give its id from `gpuseat queue`");
  const ledger::Ledger ledger(call.settings.text("reserve-dir"));
  for (const std::string& id : ids) ledger.cancel(lower(id));
  const os::Deadline deadline(kLongestStop);
  for (const std::string& id : ids) {
    for (os::Backoff backoff; ledger.find(lower(id));) {
      if (!backoff.wait(deadline))
        throw Error(sformat("request {} is cancelled but has not ended", id), "see `gpuseat queue`");
    }
  }
  return 0;
}

// The longer name first, since the first that matches is run.
constexpr auto kQueueCommands = std::to_array<Command>({
    {"queue cancel", "Withdraw a request of yours, and stop its program if that runs",
     "gpuseat queue cancel ID...", kCancelOptions, true, cancel, true, ""},
    {"queue", "Show who holds and who waits for GPUs, and why", "gpuseat queue [--json]", kListOptions, false,
     list, false, ""},
});

}  // namespace

std::span<const Command> queue_commands() { return kQueueCommands; }

}  // namespace gpuseat::cli
