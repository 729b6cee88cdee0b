#include "jobs/ledger_window.h"

#include "ledger/cancellation.h"
#include "ledger/turns.h"
#include "os/files.h"

namespace gpuseat::jobs {
namespace {

constexpr double kBacklogRetrySeconds = 10;

/// Only a job's own guard looks at the cards. What one has found in its way is in the way of the next job
/// too, which would otherwise get a process, and so would all the others.
ledger::State obstacles_for(const ledger::Entry& job, const ledger::Entries& scouts) {
  ledger::State state;
  for (const ledger::Entry& scout : scouts) {
    for (const std::string& card : common(job.cards, scout.unavailable)) {
      // It may be memory that lacks, and a smaller part may have enough.
      if (job.part && (!scout.part || job.demand_on(card).memory_mib < scout.demand_on(card).memory_mib))
        continue;
      intern(state.unavailable, card);
      state.obstacle = scout.obstacle;
    }
  }
  return state;
}

}  // namespace

void LedgerWindow::update_backlog(const std::function<void(ledger::Backlog&)>& change) {
  try {
    if (backlog_) change(*backlog_);
  } catch (const Error&) {
    backlog_.reset();
  }
}

void LedgerWindow::put(ledger::Entry job) {
  job.process = process_;
  ledger_.stamp(job);
  if (const auto known = waiting().find(job.id); known != waiting().end() && known->second == job) return;
  if (const auto request = requests_.find(job.id); request != requests_.end()) {
    if (request->second.entry().arrival == job.arrival && job.obstacle.empty()) {
      request->second.change(job.priority, job.time_limit);
    } else {
      requests_.erase(request);
    }
  }
  update_backlog([&](ledger::Backlog& backlog) { backlog.put(job); });
  jobs_.put(std::move(job));
}

void LedgerWindow::remove(const std::string& id) {
  if (waiting().contains(id)) update_backlog([&](ledger::Backlog& backlog) { backlog.remove(id); });
  jobs_.remove(id);
}

void LedgerWindow::sweep(const std::string& id) const {
  if (os::exists(ledger_.path_of(id))) ledger_.sweep(true);
}

bool LedgerWindow::enter(const ledger::Entry& job) {
  if (requests_.contains(job.id)) return true;
  sweep(job.id);
  // The guard of a killed process goes in a moment.
  if (ledger_.find(job.id)) return false;
  try {
    requests_.try_emplace(job.id, ledger_, job);
  } catch (const Error& error) {
    on_failure_(job.id, error);
  }
  return requests_.contains(job.id);
}

void LedgerWindow::publish() {
  Strings ids;
  // The new before the old go, so that nobody slips through.
  for (const ledger::Entry* job : jobs_.window()) {
    if (enter(*job)) ids.push_back(job->id);
  }
  std::erase_if(requests_, [&](const auto& request) { return !holds(ids, request.first); });
  for (auto& [id, request] : requests_) request.refresh();
  if (backlog_ && backlog_->needs_renewal(waiting().size())) backlog_.reset();
  if (backlog_ || waiting().size() == requests_.size() || !next_backlog_.passed()) return;
  try {
    backlog_.emplace(ledger_, backlog_directory_);
    for (const auto& [id, job] : waiting()) backlog_->put(job);
  } catch (const Error&) {
    backlog_.reset();
    next_backlog_ = os::Deadline::after(kBacklogRetrySeconds);
  }
}

std::optional<std::string> LedgerWindow::next(const Strings& starting, bool has_free_core) {
  watched_.clear();
  ledger::Entries scouts;
  for (const std::string& id : starting) {
    const auto request = ledger_.find(id);
    if (!request || request->stage == ledger::Stage::kHolding || request->seconds_used > 0) continue;
    scouts.push_back(watched_[id] = *request);
  }
  waiting_with_process_ = length(scouts);
  std::vector<ledger::OwnRequest*> window;
  for (auto& [id, request] : requests_) window.push_back(&request);
  if (window.empty()) return std::nullopt;
  std::ranges::sort(window, ledger::comes_before, &ledger::OwnRequest::entry);
  const double now = os::wall_time();
  const ledger::Entries all = ledger_.requests_near(window.back()->entry(), [&](const ledger::Entries& some) {
    return std::ranges::all_of(window, [&](const ledger::OwnRequest* request) {
      return request->entry().count == 0 || ledger::standing_of(request->entry(), some, now).behind_others;
    });
  });
  for (ledger::OwnRequest* request : window) {
    const ledger::Entry& job = request->entry();
    request->announce(obstacles_for(job, scouts));
    const ledger::Standing standing = ledger::standing_of(job, all, now);
    const bool can_start =
        job.count == 0 ? has_free_core : length(without(standing.open, job.unavailable)) >= job.count;
    // It is a guard that acts on a cancellation in the ledger.
    if (can_start || job.cancelled) return job.id;
    for (const ledger::Entry* blocker : standing.blockers) watched_[blocker->id] = *blocker;
  }
  return std::nullopt;
}

os::Descriptor LedgerWindow::hand_over(const std::string& id) {
  if (!enter(waiting().at(id))) return {};
  auto request = requests_.extract(id);
  remove(id);
  publish();
  return request.mapped().hand_over();
}

std::map<std::string, uid_t> LedgerWindow::cancelled() const {
  std::map<std::string, uid_t> cancellers;
  for (const std::string& id : ledger::ids_with_notice(ledger_)) {
    const auto job = waiting().find(id);
    if (const auto user = job == waiting().end() ? std::nullopt : ledger::canceller_of(ledger_, job->second))
      cancellers[id] = *user;
  }
  return cancellers;
}

void LedgerWindow::wait(const Ints& descriptors, double seconds) {
  ledger::Watch::Sources sources{.descriptors = descriptors};
  for (const auto& [id, request] : watched_) sources.requests.push_back(&request);
  watch_.wait(sources, os::Deadline::after(seconds));
  watched_.clear();
}

}  // namespace gpuseat::jobs
