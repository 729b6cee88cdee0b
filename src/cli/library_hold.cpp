#include "cli/library_hold.h"

#include <sys/prctl.h>

#include "cli/messages.h"
#include "exec/stop.h"
#include "launch/attachment.h"
#include "launch/environment.h"

namespace gpuseat::cli {
namespace {

constexpr int kMostWorkersOnACard = 8;
constexpr double kReleaseSeconds = 2;

/// As a batch begins: a worker for each core, up to eight on a card.
int usual_workers(const Options& options, const reserve::Terms& terms, const Environment& env) {
  if (terms.part) return 1;
  const Plan plan = launch::prepare(options, env, launch::Purpose::kWholeNode).plan;
  const int cores = std::max(plan.node.cores_touching(plan.allocation.cores.pool), 1);
  const int fitting = std::max(cores / options.cores_per_rank.value_or(1), 1);
  if (plan.seats.front().gpus.empty()) return fitting;
  const int cards = length(plan.seats);
  const int reserved = std::max(terms.count.value_or(0) / options.gpus_per_rank.value_or(1), 1);
  if (options.profile) return terms.count ? reserved * options.profile->per_gpu : cards;
  return (terms.count ? reserved : cards) * std::clamp(fitting / cards, 1, kMostWorkersOnACard);
}

}  // namespace

Hold::Hold(const Invocation& call, bool for_workers) {
  Options options = config::read_options(call.settings);
  reserve::Terms terms = reserve::own_terms(call.settings, call.tables, call.env);
  terms.can_suspend = false;
  if (!terms.count && terms.time_limit_seconds)
    throw Error("a time limit is given without a reservation", "reserve GPUs too, or leave it out");
  if (const config::Setting* warning = call.settings.find("warn-signal");
      !for_workers && warning != nullptr && warning->level == config::Level::kFlag)
    throw Error("a process that reserves for itself gets no warning",
                "leave out the signal, and handle SIGTERM");
  if (!for_workers && options.ranks) throw Error("a reservation seats one process", "leave out the ranks");
  if (for_workers && !options.ranks) options.ranks = usual_workers(options, terms, call.env);

  Environment env = call.env;
  if (terms.count) {
    // The caller's thread waits for the answer, so it ends now only if the caller is killed.
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    reservation_.emplace(terms, call.operands, options, env, say);
    ::prctl(PR_SET_PDEATHSIG, 0);
    reservation_id_ = split(env.get(launch::kReservationVariable), ',').back();
    // Helpers that the caller starts, and that last as long as it does, must not keep the GPUs.
    if (!for_workers) env.apply({{exec::kWithinVariable, call.env.find(exec::kWithinVariable)}});
  }
  launch_ = terms.count ? launch::prepare(options, env, launch::Purpose::kRun)
                        : entry_.prepare(options, env, launch::Purpose::kRun);
  if (for_workers && launch_.plan.allocation.own_rank) {
    throw Error("this is one of several ranks, and each would deal out the whole node",
                "seat the rank first, so that its workers divide its seat");
  }
  launch::attach(launch_, first_numbers(length(launch_.plan.seats)));
}

void await_release(const std::string& ledger_directory, const std::string& id) {
  const ledger::Ledger ledger(ledger_directory);
  const os::Deadline deadline = os::Deadline::after(kReleaseSeconds);
  for (os::Backoff backoff; ledger.find(id);) {
    if (!backoff.wait(deadline)) return;
  }
}

}  // namespace gpuseat::cli
