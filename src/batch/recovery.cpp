#include "batch/recovery.h"

namespace gpuseat::batch {
namespace {

/// A task that is there whenever a daemon dies may be the cause.
constexpr int kMostExcuses = 3;

}  // namespace

Ints Recovery::cards_where(const std::function<bool(const std::string& daemon)>& wanted) const {
  Ints cards;
  for (const Room::Card& card : slots_.room().cards) {
    if (wanted(card.daemon)) cards.push_back(card.id);
  }
  return cards;
}

void Recovery::tend(const Start& start) {
  for (const std::string& daemon : quarantine_.daemons()) {
    if (!running_.where([&](const Running& task) { return task.slot.daemon == daemon; }).empty()) continue;
    if (quarantine_.awaits_server(daemon)) {
      for (const int task : quarantine_.server_renewed(daemon, slots_.renew(daemon)))
        dispatcher_.queue().put_back(task);
    }
    if (quarantine_.is_lost(daemon)) {
      say_("warning", sformat("the MPS daemon at {} cannot be made to work again, and gets no more "
                              "tasks; `gpuseat mps status` lists its clients",
                              daemon));
      continue;
    }
    try_a_suspect(daemon, start);
  }
}

/// It has the daemon's GPU to itself.
void Recovery::try_a_suspect(const std::string& daemon, const Start& start) {
  const Ints others = cards_where([&](const std::string& other) { return other != daemon; });
  for (std::optional<int> suspect; (suspect = quarantine_.next_suspect(daemon));) {
    const auto holding = place(slots_.room(), running_.holdings(), dispatcher_.needs_of(*suspect), others);
    // Other tasks may fill all the slots for now.
    if (!holding && !running_.empty()) return quarantine_.put_back(daemon, *suspect);
    if (!holding) dispatcher_.queue().put_back(*suspect);
    if (holding && start(slots_.slot_for(*holding), *suspect)) return;
  }
}

void Recovery::check(const std::string& daemon) {
  if (daemon.empty() || quarantine_.awaits_server(daemon) || quarantine_.is_lost(daemon)) return;
  if (const engine::DaemonHealth health = slots_.examine(daemon);
      health.state != engine::DaemonHealth::kSound)
    isolate(daemon, health);
}

void Recovery::isolate(const std::string& daemon, const engine::DaemonHealth& health) {
  const Ints victims =
      running_.where([&](const Running& task) { return task.slot.daemon == daemon && !task.verdict; });
  if (!victims.empty() && slots_.drop_if_lost(running_.at(victims.front()).slot))
    return running_.stop(victims, Outcome::kStopped, exec::Step::kAsk);
  if (health.state == engine::DaemonHealth::kGone) {
    // Its server may still serve them, and without the daemon they cannot be stopped safely.
    for (const exec::TreeId tree : victims) running_.at(tree).lost_its_daemon = true;
    say_("warning", sformat("the MPS daemon at {} has died; its GPU gets a new one when its tasks "
                            "have ended, and those that fail run again",
                            daemon));
    return quarantine_.begin(daemon, {});
  }
  const Ints accused =
      filtered(victims, [&](exec::TreeId tree) { return holds(health.accused, running_.at(tree).pid); });
  Ints suspects;
  for (const exec::TreeId tree : accused.empty() ? victims : accused)
    suspects.push_back(running_.at(tree).claimed.task);
  const bool alone = victims.size() == 1 && !slots_.shares_daemon(running_.at(victims.front()).slot);
  if (!victims.empty() && !alone) {
    say_("warning",
         sformat("the MPS server of GPU {} faulted under {}; they will run again on a fresh one, {} alone",
                 running_.at(victims.front()).slot.gpus, counted(victims.size(), "task"),
                 counted(suspects.size(), "suspect")));
  }
  // Among other launches' clients the culprit is not known, unless it is there at one fault after another.
  const bool guilty = alone || (victims.size() == 1 && !excuse(suspects.front()));
  quarantine_.begin(daemon, guilty ? Ints() : suspects);
  running_.stop(victims, guilty ? Outcome::kFaulted : Outcome::kStopped, exec::Step::kAsk);
}

bool Recovery::admits(const Slot& slot) {
  // Without its daemon, a task would run without MPS and without a word.
  if (slot.daemon.empty() || slots_.daemon_is_there(slot.daemon)) return true;
  isolate(slot.daemon, {engine::DaemonHealth::kGone});
  return false;
}

Ints Recovery::closed_cards() const {
  return cards_where([&](const std::string& daemon) { return !quarantine_.is_open(daemon); });
}

bool Recovery::excuse(int task) { return ++excuses_[task] <= kMostExcuses; }

}  // namespace gpuseat::batch
