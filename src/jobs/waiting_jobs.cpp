#include "jobs/waiting_jobs.h"

namespace gpuseat::jobs {
namespace {

std::string demand_key(const ledger::Entry& job) {
  const admit::Demand demand = job.demand();
  return sformat("{} {} {} {} {} {} {}", job.background, demand.cards, demand.fraction, demand.memory_mib,
                 demand.admits_other_users, job.time_limit.value_or(0), digest(join(job.cards, ",")));
}

}  // namespace

void WaitingJobs::put(ledger::Entry job) {
  remove(job.id);
  const std::string id = job.id;
  const ledger::Entry& kept = jobs_[id] = std::move(job);
  if (kept.obstacle.empty()) by_demand_[demand_key(kept)].insert(&kept);
}

void WaitingJobs::remove(const std::string& id) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return;
  if (const auto alike = by_demand_.find(demand_key(job->second)); alike != by_demand_.end()) {
    alike->second.erase(&job->second);
    if (alike->second.empty()) by_demand_.erase(alike);
  }
  jobs_.erase(job);
}

std::vector<const ledger::Entry*> WaitingJobs::window() const {
  std::vector<const ledger::Entry*> firsts;
  firsts.reserve(by_demand_.size());
  for (const auto& [key, alike] : by_demand_) firsts.push_back(*alike.begin());
  std::ranges::sort(firsts, ByTurn());
  std::vector<const ledger::Entry*> window;
  // One that needs several cards may be unable to start and keep none, so it stands for no other. Nor
  // does any for background work, which can borrow a card.
  std::set<std::pair<int, std::string_view>> wanted;
  for (const ledger::Entry* job : firsts) {
    const std::size_t before = wanted.size();
    if (job->count == 0) wanted.emplace(0, "");
    for (const std::string& card : job->cards)
      wanted.emplace(job->background ? -1 : std::min(job->count, 2), card);
    if (length(window) < kWindow || wanted.size() > before) window.push_back(job);
  }
  return window;
}

}  // namespace gpuseat::jobs
