#include "cli/run.h"

#include <array>

#include "cli/messages.h"
#include "cli/recording.h"
#include "cli/show_plan.h"
#include "driver/variables.h"
#include "engine/copies.h"
#include "launch/attachment.h"
#include "launch/neighbours.h"
#include "monitor/recording.h"
#include "programs/escapes.h"
#include "reserve/deferred_end.h"
#include "reserve/reservation.h"

namespace gpuseat::cli {
namespace {

using config::OptionSpec;

/// As timeout(1) gives.
constexpr int kStatusCutShort = 124;

constexpr auto kRunOptions = std::to_array<OptionSpec>({
    {"dry-run", "", "show the seat and start nothing", OptionSpec::kFlagOnly},
    {"json", "", "with --dry-run: as JSON", OptionSpec::kFlagOnly},
    {"explain", "", "with --dry-run: with the reasons", OptionSpec::kFlagOnly},
    kTimeLimitOption,
    config::kReportOption,
    config::kReportIntervalOption,
});

/// Whether other launches may be clients of this one's MPS server. A signal must then reach the program
/// through gpuseat, which has its GPU work cancelled first.
bool may_have_neighbours(const launch::Launch& launch, int rank) {
  const Options& options = launch.plan.options;
  return launch.plan.seats[rank].daemon >= 0 && launch.who.launcher == nullptr && launch.who.size == 1 &&
         (options.part || options.mps == MpsMode::kOn);
}

/// Nothing if it is background work that has given way, and is to run again.
std::optional<int> run_once(const Invocation& call, bool is_first) {
  Options options = config::read_options(call.settings);
  reserve::Terms terms = reserve::own_terms(call.settings, call.tables, call.env);
  if (!is_first) terms.patience_seconds.reset();
  const bool dry = call.settings.is_on("dry-run");
  if (!dry && (call.settings.is_on("json") || call.settings.is_on("explain"))) {
    throw Error("standard output is the program's, so --json and --explain need --dry-run",
                "add it, or leave them out");
  }
  if (!dry && call.operands.empty())
    throw Error("no program is named", "write it after --, as in `gpuseat run -- ./app`");

  const auto recording = record_request(call, run_command(), call.operands);

  // Before the wait, since any of the cards may be the one that comes free.
  const std::vector<std::string_view> command(call.operands.begin(), call.operands.end());
  if (const auto error = terms.count ? programs::leaves_seat(command) : std::nullopt) throw Error(*error);

  Environment env = call.env;
  std::optional<reserve::Reservation> reservation;
  if (terms.count && dry) reserve::imagine_reservation(terms, options, env);
  if (terms.count && !dry) reservation.emplace(terms, call.operands, options, env, say);
  std::optional<reserve::TimeLimit> limit;
  if (!terms.count && !dry && terms.time_limit_seconds)
    launch::mark_within(env, limit.emplace(terms, env, say).id());

  const launch::Purpose purpose = dry ? launch::Purpose::kDryRun : launch::Purpose::kRun;
  launch::LedgerEntry entry;
  launch::Launch launch =
      terms.count ? launch::prepare(options, env, purpose) : entry.prepare(options, env, purpose);
  const std::optional<int> own_rank = launch.plan.allocation.own_rank;
  const Ints ranks = own_rank ? Ints{*own_rank} : first_numbers(length(launch.plan.seats));
  if (dry) {
    show_plan(launch, ranks, call.settings);
    return 0;
  }
  get_ready(launch, ranks, recording);
  const launch::Say once = [&](std::string_view kind, const std::string& text) {
    say_once(kind, text, options.runtime_parent);
  };
  const bool has_neighbours = may_have_neighbours(launch, ranks.front());
  // Under a time limit gpuseat stays, since a program that saves its state may end with 0. Background work
  // may have to run again.
  if (own_rank && !terms.time_limit_seconds && !terms.background && !has_neighbours)
    launch::become_program(launch, *own_rank, call.operands, once);
  if (has_neighbours) launch.env.set(driver::kReaperVariable, "0");
  reserve::DeferredEnd deferred(terms.background);
  const engine::CopiesEnding ending =
      engine::run_copies(launch, call.operands, reservation ? reservation->lifeline() : -1, once);
  if (reservation && terms.background && !ending.interrupted && reservation->is_displaced()) {
    for (const Daemon& daemon : launch.plan.daemons) {
      if (!daemon.foreign) launch::keepers_for(launch).leave(daemon.directory);
    }
    reservation->release();
    deferred.forget();
    return std::nullopt;
  }
  if (ending.status == 0 && (reservation ? reservation->cut_short() : limit && limit->cut_short())) {
    throw Error("the program ended with status 0 after it was warned or asked to stop, so it is not done",
                "run it again to go on from what it saved", kStatusCutShort);
  }
  return ending.interrupted ? kInterrupted : ending.status;
}

int run(const Invocation& call) {
  for (bool is_first = true;; is_first = false) {
    if (const auto status = run_once(call, is_first)) return *status;
  }
}

constexpr Command kRunCommand{"run",
                              "Seat this rank and become the program, or start N seated copies",
                              "[mpirun ...] gpuseat run [-n N] [OPTIONS] -- PROGRAM [ARGUMENTS]",
                              kRunOptions,
                              true,
                              run,
                              false,
                              {},
                              true};

}  // namespace

void get_ready(launch::Launch& launch, const Ints& ranks, std::optional<monitor::RecordRequest> recording) {
  launch::attach(launch, ranks);
  say_warnings(launch.plan);
  if (!recording) return;
  if (launch.who.launcher != nullptr) recording->kind = "rank";
  monitor::add_to_recording(monitor::join_recording(launch, *recording),
                            monitor::seat_lines(launch.plan, ranks));
}

const Command& run_command() { return kRunCommand; }

}  // namespace gpuseat::cli
