#include "support/imagined_node.h"

#include <unistd.h>

namespace gpuseat::test {

admit::Capacity even_capacity(int cards, int slots_on_each) {
  admit::Capacity capacity;
  for (int card = 0; card < cards; ++card) {
    capacity.cards.push_back(
        {.id = card,
         .memory_mib = 80 * 1024,
         .cores = IdSet::range(card * slots_on_each, (card + 1) * slots_on_each - 1).ids(),
         .usual_tasks = slots_on_each});
  }
  return capacity;
}

std::vector<ImaginedNode::Attempt> ImaginedNode::attempts_at(int task) const {
  return filtered(attempts_, [&](const Attempt& attempt) { return attempt.task == task; });
}

void ImaginedNode::at(double time, std::function<void()> action) {
  mishaps_.emplace(time, [action = std::move(action)](exec::Events&) { action(); });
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
                       .ended = now_ + to_double(traits.front()).value_or(1),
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

exec::Program ImaginedNode::occupy(batch::TaskSeat& seat, const Strings& command,
                                   const EnvironmentChanges& /*variables*/,
                                   const batch::Progress& /*progress*/) {
  ++loads_[seat.card()];
  seat.gpus = seat.grant.cards;
  seat.labels = labels_of(seat.gpus);
  if (seat.gpus.size() == 1) seat.daemon = daemon_of(seat.card());
  exec::Program program{command, {}};
  program.env.set("CARD", std::to_string(seat.card()));
  return program;
}

void ImaginedNode::vacate(const batch::TaskSeat& seat, batch::Outcome /*outcome*/,
                          const batch::Progress& /*progress*/) {
  --loads_[seat.card()];
}

double ImaginedNode::steer(engine::Engine& /*engine*/, const batch::Progress& progress) {
  if (progress.is_short_of_time && !told_short_of_time_) told_short_of_time_ = now_;
  return HUGE_VAL;
}

std::map<pid_t, int> ImaginedNode::review(const batch::Workload& /*workload*/, bool none_waits,
                                          const std::vector<pid_t>& firsts) {
  if (none_waits && !told_none_waits_) told_none_waits_ = now_;
  std::map<pid_t, int> memories;
  for (const pid_t first : firsts) memories[first] = 518;
  return memories;
}

bool ImaginedNode::drop_if_lost(const Ints& cards) {
  const Ints lost = filtered(cards, [&](int card) { return lost_.contains(card); });
  std::erase_if(capacity_.cards, [&](const admit::Card& card) { return holds(lost, card.id); });
  return !lost.empty();
}

bool ImaginedNode::is_there(const std::string& daemon) const {
  return !health_.contains(daemon) || health_.at(daemon).state != engine::DaemonHealth::kGone;
}

engine::DaemonHealth ImaginedNode::examine(const std::string& daemon) { return health_[daemon]; }

bool ImaginedNode::renew(const std::string& daemon) {
  if (renews_) health_.erase(daemon);
  return renews_;
}

}  // namespace gpuseat::test
