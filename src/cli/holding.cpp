// Reservations that start no program.
#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>

#include "cli/messages.h"
#include "cli/queue.h"
#include "launch/neighbours.h"
#include "os/spawn.h"
#include "reserve/reservation.h"

namespace gpuseat::cli {
namespace {

constexpr std::array kClaimOptions{
    config::OptionSpec{"time-limit", "TIME", "stop the program after this long",
                       config::OptionSpec::kFlagOnly},
    config::kLedgerOption, config::kHistoryOption};

/// Reserves in a child, whose guard then keeps none of this process's streams, and prints the request's id.
/// The child stays as the reservation's program if it is no claim.
int reserve_and_return(const Invocation& call, const reserve::Terms& terms, Options options) {
  auto [ours, theirs] = os::Channel::make();
  os::Pipe notes = os::make_pipe();
  os::fork_child([&, channel = theirs.descriptor()] {
    os::keep_only_descriptors({-1, -1, notes.write_end.get(), channel});
    const os::Channel parent(os::Descriptor(3));
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::setsid();
    try {
      Environment env = call.env;
      const reserve::Reservation reservation(terms, {}, options, env, say);
      ::prctl(PR_SET_PDEATHSIG, 0);
      os::reset_signals();
      parent.send(reservation.id());
      while (!terms.claimant) ::pause();
    } catch (const Error& error) {
      parent.send(error.what());
    }
    return 0;
  });
  theirs.close();
  while (!ours.has_news()) {
    std::array<pollfd, 2> events{{{ours.descriptor(), POLLIN, 0}, {notes.read_end.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), -1);
    if (events.back().revents != 0) print_to_errors(notes.read_end.read_all(0).value_or(""));
  }
  const auto answer = ours.receive();
  if (!answer) throw reserve::GuardKilled();
  if (!ledger::is_id(answer->bytes)) throw Error::relayed(answer->bytes);
  if (const auto request = ledger::Ledger(options.ledger_directory).find(answer->bytes))
    say("note", sformat("request {} holds GPU {}", request->id, request->labels_of(request->taken)));
  print(answer->bytes + "\n");
  return 0;
}

int hold_cards(const Invocation& call) {
  if (call.files.size() != 1 || !call.operands.empty())
    throw Error("`gpuseat queue hold` takes one time, and no program",
                "write it as in `gpuseat queue hold 2h`");
  config::Settings settings = call.settings;
  settings.offer("time-limit", {call.files, "the time"});
  const config::Setting one_card{{"1"}, "`gpuseat queue hold`"};
  reserve::Terms terms = reserve::read_terms(
      settings, call.tables, [] { return false; }, &one_card);
  if (terms.count.value_or(0) == 0) throw Error("there is nothing to hold without a GPU", "give --reserve 1");
  reserve::forgo_suspending(terms);
  reserve::forgo_lending(terms, "gpuseat does not start the programs that use these GPUs");
  return reserve_and_return(call, terms, config::read_options(settings));
}

int claim_cards(const Invocation& call) {
  const Strings given = queue_words(call);
  const auto process =
      given.size() == 1 ? os::process_status(to_int(given.front()).value_or(0)) : std::nullopt;
  if (!process)
    throw Error("`gpuseat queue claim` takes the pid of one running program",
                "see `gpuseat queue` for the pids");
  Options options = config::read_options(call.settings);
  options.gpus.clear();
  for (const reserve::Outsider& outsider :
       outsiders_here(call, ledger::Ledger(options.ledger_directory).requests_with_files())) {
    if (outsider.pid != process->id.pid) continue;
    if (outsider.user != ::geteuid())
      throw Error(sformat("process {} is another user's", outsider.pid), "ask them to claim its GPU");
    options.gpus.push_back(launch::option_word(outsider.gpu));
  }
  if (options.gpus.empty())
    throw Error(sformat("process {} uses no GPU without a reservation", process->id.pid),
                "give a pid that `gpuseat queue` shows as blocking one");
  config::Settings settings;
  settings.offer("reserve", {{std::to_string(options.gpus.size())}, "the number of the program's GPUs"});
  for (const char* name : {"time-limit", "history-dir"}) {
    if (const config::Setting* setting = call.settings.find(name)) settings.offer(name, *setting);
  }
  reserve::Terms terms = reserve::read_terms(settings, call.tables, [] { return false; });
  terms.claimant = process->id;
  terms.patience_seconds = 0;
  terms.lend_after_seconds.reset();
  return reserve_and_return(call, terms, options);
}

constexpr auto kHoldingCommands = std::to_array<Command>({
    {"queue claim", "Reserve the GPUs of a program of yours that runs already", "gpuseat queue claim PID",
     kClaimOptions, true, claim_cards, true, kSettingsFiles},
    {"queue hold",
     "Reserve GPUs for a set time, with no program",
     "gpuseat queue hold TIME [--reserve K]",
     {},
     true,
     hold_cards,
     true,
     "gpus exclude-gpus config site",
     true},
});

}  // namespace

std::span<const Command> holding_commands() { return kHoldingCommands; }

}  // namespace gpuseat::cli
