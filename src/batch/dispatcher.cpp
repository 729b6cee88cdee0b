#include "batch/dispatcher.h"

namespace gpuseat::batch {

Dispatcher::Dispatcher(const Journal& journal, double now, double deadline)
    : journal_(journal),
      deadline_(deadline),
      whole_run_(deadline - now),
      queue_(journal, [this](int task) { return outlasts_a_run(task); }) {}

/// At the front, such tasks would take the seats of every run and finish in none.
bool Dispatcher::outlasts_a_run(int task) const {
  const TaskState& state = journal_.state(task);
  return (state.outcome == Outcome::kStopped && state.seconds > 0.8 * whole_run_) ||
         (journal_.tasks().has_needs() && needs_of(task).seconds > whole_run_);
}

void Dispatcher::name_misfits(const Room& room, const launch::Say& say) const {
  constexpr int kMostNamed = 10;
  std::map<Needs, std::string> reasons;
  std::map<std::string, std::pair<int, int>> misfits;  // by what is wrong: the first task, and how many
  for (int task = 0; task < journal_.tasks().size(); ++task) {
    if (is_final(journal_.state(task).outcome)) continue;
    std::string what;
    if (journal_.tasks().has_needs()) {
      const auto [known, added] = reasons.try_emplace(needs_of(task));
      if (const std::string why = added ? why_it_never_fits(room, known->first) : ""; !why.empty())
        known->second = sformat(
            "cannot run here: it needs {}, and {}; lower that, or run the same command on a larger node",
            sources::needs_text(known->first), why);
      what = known->second;
    }
    if (what.empty() && outlasts_a_run(task))
      what =
          "may take longer than the time limit, so it comes last; unless it saves its state and goes on, "
          "raise the limit";
    if (!what.empty() && (misfits.size() < kMostNamed || misfits.contains(what)))
      ++misfits.try_emplace(what, task, 0).first->second.second;
  }
  for (const auto& [what, tasks] : misfits) {
    say("warning", sformat("{}{} {}", journal_.name_of(tasks.first),
                           tasks.second > 1 ? sformat(", like {} more,", tasks.second - 1) : "", what));
  }
}

Needs Dispatcher::needs_of(int task) const {
  Needs needs = journal_.tasks().needs(task);
  if (const auto found = most_beside_.find(task); found != most_beside_.end())
    needs.most_beside = found->second;
  return needs;
}

void Dispatcher::give_more_room(int task, int beside, double now) {
  constexpr double kMomentSeconds = 1;
  most_beside_[task] = beside / 2;
  first_until_[task] = now + kMomentSeconds;
  queue_.put_back(task);
}

bool Dispatcher::is_out_of_time(double now) const {
  const Sample& durations = journal_.durations();
  return now + (knows_pace_ ? durations.mean() + durations.deviation() : 0) >= deadline_;
}

std::string Dispatcher::obstacle(const Room& room, const Needs& needs, double now) const {
  if (needs.seconds ? knows_pace_ && now + *needs.seconds > deadline_ : is_out_of_time(now))
    return "the time limit";
  return needs.says_size() && !room.cards.empty() && !place(room, {}, needs)
             ? "tasks that do not fit on this node"
             : "";
}

std::optional<Dispatcher::Choice> Dispatcher::next(const Room& room, const Holdings& held, const Ints& closed,
                                                   double now) {
  std::erase_if(first_until_, [&](const auto& entry) {
    if (now >= entry.second && queue_.set_aside(entry.first)) queue_.put_last(entry.first);
    return now >= entry.second;
  });
  std::optional<int> first;
  Needs first_needs;
  std::vector<Needs> refused;
  for (std::size_t at = 0; at < queue_.front().size();) {
    const int task = queue_.front()[at];
    const Needs needs = needs_of(task);
    if (holds(refused, needs)) {
      if (!journal_.tasks().has_needs() && most_beside_.empty()) break;
      ++at;
      continue;
    }
    if (const std::string why = obstacle(room, needs, now); !why.empty()) {
      reason_ = why;
      queue_.set_aside(task);
      continue;
    }
    auto holding = first ? place_ahead(room, held, needs, closed, *first, first_needs, now)
                         : place(room, held, needs, closed);
    if (holding) {
      if (needs.seconds) holding->ends = now + *needs.seconds;
      return Choice{task, std::move(*holding)};
    }
    if (!first) {
      // With no seat free, the rest need not be tried.
      if (!place(room, held, {.gpus = 0, .cores = 0})) break;
      std::tie(first, first_needs) = std::pair(task, needs);
    }
    refused.push_back(needs);
  }
  return std::nullopt;
}

}  // namespace gpuseat::batch
