// A month of a lab's server, with the ledger's own order and admission on a simulated clock.
#include <gmock/gmock.h>

#include <iostream>
#include <random>

#include "jobs/waiting_jobs.h"
#include "ledger/turns.h"

namespace gpuseat::test {
namespace {

constexpr double kHour = 3600;
constexpr double kDay = 24 * kHour;
constexpr uid_t kFirstLightUser = 3;

struct LabJob {
  ledger::Entry request;
  double submitted = 0;
  double seconds = 0;
  double started = -1;
};

/// Users 0 and 1 submit sweeps, user 2 trains on four or eight cards, and users 3 to 5 run a few short jobs a
/// day. Together they ask for about nine tenths of eight cards.
std::vector<LabJob> month_of_jobs(unsigned seed) {
  std::mt19937 random(seed);
  const auto between = [&](double least, double most) {
    return least + (most - least) * (random() % 1000) / 1000;
  };
  std::vector<LabJob> jobs;
  const auto add = [&](uid_t user, double time, int cards, double limit) {
    LabJob& job = jobs.emplace_back(
        LabJob{.submitted = std::floor(time), .seconds = std::floor(limit * between(0.4, 1))});
    job.request.id = std::to_string(jobs.size());
    job.request.user = user;
    job.request.count = cards;
    job.request.time_limit = limit;
    job.request.arrival = static_cast<std::uint64_t>(job.submitted * 1e9) + jobs.size();
    job.request.cards = job.request.labels = words("0 1 2 3 4 5 6 7");
  };
  for (uid_t user = 0; user < 6; ++user) {
    const double pause = user < 2 ? 5 * kDay : user == 2 ? 2 * kDay : kDay / 3;
    double time = between(0, pause);
    while (time < 30 * kDay) {
      for (int i = user < 2 ? static_cast<int>(between(50, 150)) : 0; i > 0; --i)
        add(user, time, 1, random() % 3 == 0 ? kHour : 6 * kHour);
      if (user == 2) add(user, time, random() % 4 == 0 ? 8 : 4, 12 * kHour);
      if (user >= kFirstLightUser) add(user, time, random() % 8 == 0 ? 2 : 1, kHour);
      time += between(0.5, 1.5) * pause;
    }
  }
  std::ranges::stable_sort(jobs, {}, &LabJob::submitted);
  return jobs;
}

class LabServer {
 public:
  /// Without `takes_turns`, requests are served as they came.
  LabServer(std::vector<LabJob> jobs, bool takes_turns) : jobs_(std::move(jobs)), takes_turns_(takes_turns) {
    for (LabJob& job : jobs_) by_id_[job.request.id] = &job;
    for (auto next = jobs_.begin(); next != jobs_.end() || !holders_.empty();) {
      const auto end_of = [&](const ledger::Entry& one) {
        return by_id_[one.id]->started + by_id_[one.id]->seconds;
      };
      const auto first = std::ranges::min_element(holders_, {}, end_of);
      if (first != holders_.end() && (next == jobs_.end() || end_of(*first) <= next->submitted)) {
        now_ = end_of(*first);
        recent_[first->user] += ledger::RecentUse::of(first->count, by_id_[first->id]->seconds, now_);
        holders_.erase(first);
      } else {
        for (now_ = next->submitted; next != jobs_.end() && next->submitted == now_; ++next)
          waiting_[next->request.user].put(next->request);
      }
      while (start_one()) {
      }
    }
  }

  /// In hours, the shortest first.
  [[nodiscard]] std::vector<double> waits(uid_t first_user, uid_t last_user) const {
    std::vector<double> hours;
    for (const LabJob& job : jobs_) {
      if (job.request.user >= first_user && job.request.user <= last_user)
        hours.push_back(job.started < 0 ? HUGE_VAL : (job.started - job.submitted) / kHour);
    }
    std::ranges::sort(hours);
    return hours;
  }
  [[nodiscard]] int backfills() const { return backfills_; }
  [[nodiscard]] double days() const { return now_ / kDay; }

 private:
  bool start_one() {
    int held = 0;
    for (const ledger::Entry& holder : holders_) held += holder.count;
    if (held == 8) return false;
    ledger::Entries all = holders_;
    for (const auto& [user, waiting] : waiting_) {
      for (const ledger::Entry* job : waiting.window()) all.push_back(*job);
    }
    if (takes_turns_) ledger::Order(all, recent_, now_, 0).sort(all);
    if (!takes_turns_) std::ranges::sort(all, ledger::comes_before);
    std::vector<const ledger::Entry*> passed;
    for (ledger::Entry& request : all) {
      if (request.stage != ledger::Stage::kWaiting) continue;
      Strings open = ledger::standing_of(request, all, now_).open;
      if (length(open) < request.count) {
        passed.push_back(&request);
        continue;
      }
      open.resize(request.count);
      const std::vector<double> before = starts_by_limits(passed);
      static_cast<ledger::State&>(request) = {ledger::Stage::kHolding, open};
      request.since = static_cast<std::uint64_t>(by_id_[request.id]->started = now_);
      waiting_[request.user].remove(request.id);
      holders_.push_back(request);
      backfills_ += passed.empty() ? 0 : 1;
      EXPECT_EQ(starts_by_limits(passed), before) << "job " << request.id << " delays another";
      return true;
    }
    return false;
  }

  /// When these would start, one after the other, if all used up their limits. It shares no code with admit.
  [[nodiscard]] std::vector<double> starts_by_limits(const std::vector<const ledger::Entry*>& waiters) const {
    std::vector<double> free_from;
    for (const ledger::Entry& holder : holders_)
      free_from.insert(free_from.end(), holder.count, holder.end_after(static_cast<double>(holder.since)));
    free_from.resize(8, now_);
    std::vector<double> starts;
    for (const ledger::Entry* waiter : waiters) {
      std::ranges::sort(free_from);
      starts.push_back(free_from[waiter->count - 1]);
      std::fill_n(free_from.begin(), waiter->count, waiter->end_after(starts.back()));
    }
    return starts;
  }

  std::vector<LabJob> jobs_;
  bool takes_turns_;
  std::map<std::string, LabJob*> by_id_;
  std::map<uid_t, jobs::WaitingJobs> waiting_;
  std::map<uid_t, ledger::RecentUse> recent_;
  ledger::Entries holders_;
  double now_ = 0;
  int backfills_ = 0;
};

TEST(Month, LightUsersWaitLittleNobodyStarvesAndBackfillDelaysNoOne) {
  for (const unsigned seed : {1, 2, 3}) {
    const LabServer by_arrival(month_of_jobs(seed), false);
    const LabServer by_turns(month_of_jobs(seed), true);
    const auto median = [](const LabServer& server) {
      const std::vector<double> hours = server.waits(kFirstLightUser, 5);
      return hours[hours.size() / 2];
    };
    for (const LabServer* server : {&by_arrival, &by_turns}) {
      std::cout << sformat(
          "seed {}, by {}: {} jobs in {:.1f} days, {} backfills; light users' median wait {:.2f} h; "
          "longest of sweeps {:.0f} h, large jobs {:.0f} h, light users {:.0f} h\n",
          seed, server == &by_turns ? "turns" : "arrival", server->waits(0, 5).size(), server->days(),
          server->backfills(), median(*server), server->waits(0, 1).back(), server->waits(2, 2).back(),
          server->waits(kFirstLightUser, 5).back());
    }
    EXPECT_LE(median(by_turns), 0.2 * median(by_arrival));
    EXPECT_LE(by_turns.waits(2, 5).back(), 2 * ledger::kOverdueSeconds / kHour);
    EXPECT_LE(by_turns.waits(0, 1).back(), 2 * by_arrival.waits(0, 1).back());
    EXPECT_GT(by_turns.backfills(), 0);
  }
}

}  // namespace
}  // namespace gpuseat::test
