#include "support/imagined_node.h"

#include <unistd.h>

namespace gpuseat::test {

batch::Room even_room(int cards, int seats_on_each) {
  batch::Room room{.cores = cards * seats_on_each};
  for (int seat = 0; seat < room.cores; ++seat) {
    const int card = seat / seats_on_each;
    if (card == length(room.cards))
      room.cards.push_back({.id = card, .mib = 80 * 1024, .daemon = std::to_string(card)});
    room.cards.back().seats.push_back(seat);
    room.seat_cores.push_back(IdSet::range(seat, seat));
  }
  return room;
}

std::vector<ImaginedNode::Attempt> ImaginedNode::attempts_at(int task) const {
  return filtered(attempts_, [&](const Attempt& attempt) { return attempt.task == task; });
}

void ImaginedNode::signal_at(double time, int signal) {
  mishaps_.emplace(time, [signal](exec::Events& events) { events.signals.push_back({signal}); });
}

void ImaginedNode::kill_daemon_at(double time, int card) {
  mishaps_.emplace(
      time, [this, card](exec::Events&) { health_[std::to_string(card)] = {engine::DaemonHealth::kGone}; });
}

void ImaginedNode::lose_card_at(double time, int card) {
  mishaps_.emplace(time, [this, card](exec::Events&) {
    lost_.insert(card);
    fail_tasks_on(card);
  });
}

void ImaginedNode::fail_tasks_on(int card) {
  for (Attempt& attempt : attempts_) {
    if (attempt.running && attempt.card == card) std::tie(attempt.ended, attempt.status) = std::pair(now_, 1);
  }
}

exec::TreeId ImaginedNode::start(const exec::Program& program) {
  const Strings traits = words(program.command.back());
  const int card = program.env.number("CARD").value();
  attempts_.push_back({.task = program.env.number("GPUSEAT_TASK_ID").value(),
                       .card = card,
                       .started = now_,
                       .ended = now_ + to_double(traits.front()).value(),
                       .traits = traits,
                       .status = common<std::string>(traits, {"fails", "faults"}).empty() ? 0 : 1});
  if (holds<std::string>(traits, "warned")) attempts_.back().status = 128 + SIGUSR1;
  const bool skips = holds<std::string>(traits, "skips");
  if (holds<std::string>(traits, "huge") ||
      ((skips || holds<std::string>(traits, "greedy")) && load_on(card) > 1)) {
    attempts_.back().status = skips ? 0 : 1;
    static_cast<void>(os::Descriptor(::dup(program.output)).write_all("CUDA error: out of memory\n"));
  }
  for (Attempt& attempt : attempts_) {
    if (attempt.running && attempt.card == card)
      attempt.most_beside = std::max(attempt.most_beside, load_on(card) - 1);
  }
  return length(attempts_);
}

void ImaginedNode::stop(exec::TreeId tree, exec::Step first, double /*warning_seconds*/) {
  Attempt& attempt = attempts_.at(tree - 1);
  attempt.steps.push_back(first);
  const bool saves = holds<std::string>(attempt.traits, "saves") && first != exec::Step::kKill;
  attempt.ended = std::min(attempt.ended, now_ + (saves ? 2 : 0));
  attempt.status = saves ? 0 : 128 + SIGTERM;
}

void ImaginedNode::set_paused(exec::TreeId /*tree*/, bool /*paused*/) {
  throw std::logic_error("a batch pauses no task");
}

std::map<pid_t, engine::GpuUse> ImaginedNode::read_cards(const std::vector<pid_t>& firsts) {
  std::map<pid_t, engine::GpuUse> uses;
  for (const pid_t first : filtered(firsts, [](pid_t pid) { return pid != 0; })) uses[first] = {518, {first}};
  return uses;
}

void ImaginedNode::steer(const batch::Progress& progress) {
  if (progress.is_short_of_time && !told_short_of_time_) told_short_of_time_ = now_;
}

void ImaginedNode::pass_on(exec::TreeId /*tree*/, os::Signal /*signal*/) {
  throw std::logic_error("a batch passes no signal on");
}

exec::Events ImaginedNode::wait(double seconds) {
  double next =
      std::min(now_ + std::max(seconds, 1e-3), mishaps_.empty() ? HUGE_VAL : mishaps_.begin()->first);
  for (const Attempt& attempt : attempts_) next = attempt.running ? std::min(next, attempt.ended) : next;
  now_ = next;
  if (now_ > 10000) throw std::logic_error("the batch hangs");
  exec::Events events;
  for (; announced_ < length(attempts_); ++announced_)
    events.trees.push_back({.kind = exec::Event::kStarted, .tree = announced_ + 1, .pid = 100 + announced_});
  while (!mishaps_.empty() && mishaps_.begin()->first <= now_)
    mishaps_.extract(mishaps_.begin()).mapped()(events);
  for (int i = 0; i < length(attempts_); ++i) {
    Attempt& attempt = attempts_[i];
    if (!attempt.running || attempt.ended > now_) continue;
    attempt.running = false;
    if (attempt.steps.empty() && holds<std::string>(attempt.traits, "faults"))
      health_[std::to_string(attempt.card)] = {engine::DaemonHealth::kFaulted};
    events.trees.push_back({.tree = i + 1,
                            .pid = 100 + i,
                            .status = attempt.status,
                            .warned = holds<std::string>(attempt.traits, "hears")});
  }
  return events;
}

batch::Slot ImaginedNode::slot_for(batch::Holding holding) const {
  batch::Slot slot{std::move(holding)};
  slot.gpus = join(slot.holding.cards, ",");
  if (slot.holding.cards.size() == 1) slot.daemon = slot.gpus;
  return slot;
}

exec::Program ImaginedNode::occupy(batch::Slot& slot, const Strings& command,
                                   const batch::Progress& /*progress*/, double /*beside*/) {
  ++loads_[slot.card()];
  exec::Program program{command, {}};
  program.env.set("CARD", std::to_string(slot.card()));
  return program;
}

void ImaginedNode::review(bool none_waits, int /*unfinished*/) {
  if (none_waits && !told_none_waits_) told_none_waits_ = now_;
}

bool ImaginedNode::drop_if_lost(const batch::Slot& slot) {
  if (!lost_.contains(slot.card())) return false;
  std::erase_if(room_.cards, [&](const batch::Room::Card& card) { return card.id == slot.card(); });
  return true;
}

Strings ImaginedNode::daemons() const {
  Strings names;
  for (int card = 0; card < cards_; ++card) names.push_back(std::to_string(card));
  return names;
}

bool ImaginedNode::daemon_is_there(const std::string& daemon) const {
  return !health_.contains(daemon) || health_.at(daemon).state != engine::DaemonHealth::kGone;
}

engine::DaemonHealth ImaginedNode::examine(const std::string& daemon) { return health_[daemon]; }

bool ImaginedNode::renew(const std::string& daemon) {
  if (renews_) health_.erase(daemon);
  return renews_;
}

}  // namespace gpuseat::test
