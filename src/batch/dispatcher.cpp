#include "batch/dispatcher.h"

namespace gpuseat::batch {

Dispatcher::Dispatcher(const Journal& journal, const BatchOptions& options, bool has_gpus, double now,
                       double deadline)
    : journal_(journal),
      options_(options),
      has_gpus_(has_gpus),
      deadline_(deadline),
      whole_run_(deadline - now),
      queue_(journal, [this](int task) { return outlasts_a_run(task); }) {}

/// At the front, such tasks would take the seats of every run and finish in none.
bool Dispatcher::outlasts_a_run(int task) const {
  const TaskState& state = journal_.state(task);
  return (state.outcome == Outcome::kStopped && state.seconds > 0.8 * whole_run_) ||
         (journal_.tasks().has_needs() && journal_.tasks().needs(task).seconds > whole_run_);
}

void Dispatcher::name_misfits(const admit::Capacity& capacity, const launch::Say& say) const {
  constexpr int kMostNamed = 10;
  std::map<Needs, std::string> reasons;
  std::map<std::string, std::pair<int, int>> misfits;  // by what is wrong: the first task, and how many
  for (int task = 0; task < journal_.tasks().size(); ++task) {
    if (is_final(journal_.state(task).outcome) || journal_.tasks().added(task)) continue;
    std::string what;
    if (journal_.tasks().has_needs()) {
      const auto [known, added] = reasons.try_emplace(journal_.tasks().needs(task));
      if (const std::string why = added ? misfit(task, capacity) : ""; !why.empty())
        known->second = "cannot run here: " + why;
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

std::string Dispatcher::misfit(int task, const admit::Capacity& capacity) const {
  const Needs needs = journal_.tasks().needs(task);
  const std::string why = needs.says_size() && !capacity.cards.empty()
                              ? why_it_never_fits(demand_of(task), capacity, has_gpus_)
                              : "";
  return why.empty() ? ""
                     : sformat("it needs {}, and {}; lower that, or run the same command on a larger node",
                               sources::needs_text(needs), why);
}

admit::Demand Dispatcher::demand_of(int task) const {
  admit::Demand demand = batch::demand_of(journal_.tasks().needs(task), options_, has_gpus_);
  demand.id = task;
  if (const auto found = most_beside_.find(task); found != most_beside_.end())
    demand.most_beside = found->second;
  return demand;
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

std::string Dispatcher::obstacle(int task, const admit::Capacity& capacity, double now) const {
  const auto seconds = journal_.tasks().needs(task).seconds;
  if (seconds ? knows_pace_ && now + *seconds > deadline_ : is_out_of_time(now)) return "the time limit";
  return misfit(task, capacity).empty() ? "" : "tasks that do not fit on this node";
}

std::optional<admit::Grant> Dispatcher::next(const admit::Capacity& capacity, const admit::Grants& held,
                                             const Ints& closed, double now) {
  std::erase_if(first_until_, [&](const auto& entry) {
    if (now >= entry.second && queue_.set_aside(entry.first)) queue_.put_last(entry.first);
    return now >= entry.second;
  });
  admit::Capacity open = capacity;
  for (admit::Card& card : open.cards) card.most_tasks = holds(closed, card.id) ? 0 : card.most_tasks;
  std::vector<admit::Demand> ahead;
  for (std::size_t at = 0; at < queue_.front().size() && length(held) < capacity.most_tasks;) {
    const int task = queue_.front()[at];
    // It has been cancelled, or a peer has run it.
    if (is_final(journal_.state(task).outcome)) {
      queue_.set_aside(task);
      continue;
    }
    const admit::Demand demand = demand_of(task);
    const auto is_alike = [&](admit::Demand other) {
      other.id = task;
      return other == demand;
    };
    if (std::ranges::any_of(ahead, is_alike)) {
      if (!journal_.tasks().has_needs() && most_beside_.empty()) break;
      ++at;
    } else if (const std::string why = obstacle(task, capacity, now); !why.empty()) {
      reason_ = why;
      queue_.set_aside(task);
    } else if (auto grant =
                   admit::admit(demand, ahead, held, open, admit::Backfill::kWithoutStarvation, now).grant) {
      return grant;
    } else {
      ahead.push_back(demand);
    }
  }
  return std::nullopt;
}

}  // namespace gpuseat::batch
