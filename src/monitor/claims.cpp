#include "monitor/claims.h"

#include "launch/launch.h"
#include "ledger/turns.h"
#include "os/process.h"

namespace gpuseat::monitor {
namespace {

/// Each reason takes a walk through the whole queue.
constexpr int kMostReasons = 64;
constexpr int kMostAncestors = 64;

Claim claim_of(const ledger::Entry& request) {
  return {.id = request.id,
          .user = os::user_name(request.user),
          .pid = request.process.pid,
          .command = ledger::command_of(request),
          .amount = ledger::wanted_text(request),
          .gpus = request.count * (request.part ? request.demand_on(request.cards.front()).fraction : 1),
          .since = static_cast<double>(request.since),
          .time_limit = request.time_limit,
          .background = request.background,
          .lent = request.loan == ledger::Loan::kLent,
          .lent_seconds = request.seconds_lent(os::wall_time())};
}

/// Where a user holds several parts of a card. Only root can read the variables of another user's process.
bool runs_under(int pid, const Claim& holder) {
  const auto env = os::process_environment(pid);
  if (env && holds(split(env->get(launch::kReservationVariable), ','), holder.id)) return true;
  // A Python process has its reservation held by a child.
  if (os::process_status(holder.pid).value_or(os::ProcessStatus()).parent == pid) return true;
  for (int step = 0; step < kMostAncestors && pid > 1 && pid != holder.pid; ++step)
    pid = os::process_status(pid).value_or(os::ProcessStatus()).parent;
  return pid == holder.pid;
}

void match_processes(GpuView& view, const std::function<bool(const gpu::Process&)>& is_tolerated) {
  if (!view.processes) return;
  for (ProcessView& process : *view.processes) {
    const auto own = filtered(view.holders, [&](const Claim& holder) { return holder.user == process.user; });
    // One that cannot be seen may well be a holder's.
    const bool covered = !own.empty() || (process.user.empty() && !view.holders.empty());
    process.unreserved = !covered && process.job.empty() && !is_tolerated(process.on_gpu);
    for (const Claim& holder :
         process.job.empty() && process.on_gpu.role != gpu::Role::kServer ? own : Claims()) {
      if (own.size() == 1 || runs_under(process.on_gpu.pid, holder)) process.job = holder.id;
    }
  }
}

}  // namespace

void add_claims(Snapshot& snapshot, const Strings& cards, const ledger::Entries& requests,
                const std::function<bool(const gpu::Process&)>& is_tolerated) {
  const ledger::Entries front = ledger::front_of(requests);
  for (const ledger::Entry& request : requests) {
    // One inside another only divides what that one holds.
    const auto is_around = [&](const ledger::Entry& other) { return holds(request.within, other.id); };
    if (request.cards.empty() || (!request.within.empty() && std::ranges::any_of(requests, is_around)))
      continue;
    const bool waits = request.stage != ledger::Stage::kHolding;
    Claim claim = claim_of(request);
    bool concerns_us = false;
    for (int i = 0; i < length(cards); ++i) {
      if (!holds(waits ? request.cards : request.taken, cards[i])) continue;
      concerns_us = true;
      if (waits) snapshot.gpus[i].waiters.push_back(request.id);
      if (!waits)
        snapshot.gpus[i].holders.emplace_back(claim).gpus =
            request.part ? request.demand_on(cards[i]).fraction : 1;
    }
    if (!waits || !concerns_us) continue;
    if (length(snapshot.waiters) < kMostReasons) claim.reason = ledger::why_waiting(request, front);
    snapshot.waiters.push_back(std::move(claim));
  }
  for (GpuView& view : snapshot.gpus) match_processes(view, is_tolerated);
}

}  // namespace gpuseat::monitor
