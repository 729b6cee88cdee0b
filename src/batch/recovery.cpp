#include "batch/recovery.h"

namespace gpuseat::batch {
namespace {

/// A task that is there whenever a daemon dies may be the cause.
constexpr int kMostExcuses = 3;

}  // namespace

void Recovery::tend(const admit::Capacity& capacity, const Start& start) {
  for (const std::string& daemon : quarantine_.daemons()) {
    if (std::ranges::any_of(running_, [&](const auto& entry) { return entry.second.seat.daemon == daemon; }))
      continue;
    if (quarantine_.awaits_server(daemon)) {
      for (const int task : quarantine_.server_renewed(daemon, daemons_.renew(daemon)))
        dispatcher_.queue().put_back(task);
    }
    if (quarantine_.is_lost(daemon)) {
      say_("warning", sformat("the MPS daemon at {} cannot be made to work again, and gets no more "
                              "tasks; `gpuseat mps status` lists its clients",
                              daemon));
      continue;
    }
    try_a_suspect(daemon, capacity, start);
  }
}

/// It has the daemon's GPU to itself.
void Recovery::try_a_suspect(const std::string& daemon, const admit::Capacity& capacity, const Start& start) {
  admit::Capacity own = capacity;
  for (admit::Card& card : own.cards)
    card.most_tasks = daemons_.daemon_of(card.id) == daemon ? card.most_tasks : 0;
  for (std::optional<int> suspect; (suspect = quarantine_.next_suspect(daemon));) {
    const auto grant = admit::admit(dispatcher_.demand_of(*suspect), {}, grants_of(running_), own,
                                    admit::Backfill::kWithoutDelay, engine_.now())
                           .grant;
    // Other tasks may fill all the slots for now.
    if (!grant && !running_.empty()) return quarantine_.put_back(daemon, *suspect);
    if (!grant) dispatcher_.queue().put_back(*suspect);
    if (grant && start(*grant)) return;
  }
}

std::optional<Outcome> Recovery::check_after(Running& task, pid_t pid) {
  return check(task.seat.daemon, {{&task, pid}});
}

void Recovery::check_all(const admit::Capacity& capacity) {
  Strings daemons;
  for (const admit::Card& card : capacity.cards) intern(daemons, daemons_.daemon_of(card.id));
  for (const std::string& daemon : daemons) check(daemon, {});
}

std::optional<Outcome> Recovery::check(const std::string& daemon, std::vector<Victim> victims) {
  if (daemon.empty() || quarantine_.awaits_server(daemon) || quarantine_.is_lost(daemon)) return std::nullopt;
  const engine::DaemonHealth health = daemons_.examine(daemon);
  return health.state == engine::DaemonHealth::kSound ? std::nullopt
                                                      : isolate(daemon, health, std::move(victims));
}

std::optional<Outcome> Recovery::isolate(const std::string& daemon, const engine::DaemonHealth& health,
                                         std::vector<Victim> victims) {
  for (auto& [number, task] : running_) {
    const engine::Attempt& attempt = engine_.attempts().at(number);
    if (task.seat.daemon == daemon && !attempt.verdict) victims.push_back({&task, attempt.pid});
  }
  std::ranges::sort(victims, {}, [](const Victim& victim) { return victim.task->seat.task; });
  const bool is_lost = !victims.empty() && daemons_.drop_if_lost(victims.front().task->seat.grant.cards);
  const auto verdict = is_lost ? Outcome::kStopped : quarantine(daemon, health, victims);
  for (const Victim& victim : victims) {
    if (verdict && running_.contains(victim.task->seat.task))
      engine_.stop(victim.task->seat.task, *verdict, exec::Step::kAsk);
  }
  return verdict;
}

std::optional<Outcome> Recovery::quarantine(const std::string& daemon, const engine::DaemonHealth& health,
                                            const std::vector<Victim>& victims) {
  if (health.state == engine::DaemonHealth::kGone) {
    // Its server may still serve them, and without the daemon they cannot be stopped safely.
    for (const Victim& victim : victims) victim.task->lost_its_daemon = true;
    say_("warning", sformat("the MPS daemon at {} has died; its GPU gets a new one when its tasks have "
                            "ended, and those that fail run again",
                            daemon));
    quarantine_.begin(daemon, {});
    return std::nullopt;
  }
  const auto accused =
      filtered(victims, [&](const Victim& victim) { return holds(health.accused, victim.pid); });
  Ints suspects;
  for (const Victim& victim : accused.empty() ? victims : accused) suspects.push_back(victim.task->seat.task);
  const bool alone = victims.size() == 1 && !daemons_.shares_daemon(victims.front().task->seat.card());
  if (!victims.empty() && !alone) {
    say_("warning",
         sformat("the MPS server of GPU {} faulted under {}; they will run again on a fresh one, {} alone",
                 victims.front().task->seat.labels, counted(victims.size(), "task"),
                 counted(suspects.size(), "suspect")));
  }
  // Among other launches' clients the culprit is not known, unless it is there at one fault after another.
  const bool guilty = alone || (victims.size() == 1 && !excuse(suspects.front()));
  quarantine_.begin(daemon, guilty ? Ints() : suspects);
  return guilty ? Outcome::kFaulted : Outcome::kStopped;
}

bool Recovery::admits(const admit::Grant& grant) {
  // Without its daemon, a task would run without MPS and without a word.
  const std::string daemon = grant.cards.size() == 1 ? daemons_.daemon_of(grant.cards.front()) : "";
  if (daemon.empty() || daemons_.is_there(daemon)) return true;
  isolate(daemon, {engine::DaemonHealth::kGone}, {});
  return false;
}

Ints Recovery::closed_cards(const admit::Capacity& capacity) const {
  Ints cards;
  for (const admit::Card& card : capacity.cards) {
    if (!quarantine_.is_open(daemons_.daemon_of(card.id))) cards.push_back(card.id);
  }
  return cards;
}

bool Recovery::excuse(int task) { return ++excuses_[task] <= kMostExcuses; }

}  // namespace gpuseat::batch
