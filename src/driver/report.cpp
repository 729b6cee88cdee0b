#include "driver/report.h"

#include <utility>

#include "driver/attach.h"
#include "driver/holdings.h"
#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

constexpr Nanoseconds kLongestInLine = 5 * kSecond;

constinit std::atomic<SharedPage*> shared_page = nullptr;
constinit std::atomic<pid_t> counted_process = 0;

[[gnu::noinline]] void wait_for_release(SharedPage& page) {
  for (bool waited = false;; waited = true) {
    const std::uint32_t seen = page.released.count();
    const Nanoseconds left = page.hold.left();
    if (left <= 0) return waited ? page.held.stop(now()) : void();
    page.held.start(now());
    page.released.wait(seen, left);
  }
}

}  // namespace

void join_page() {
  if (counted_process.exchange(::getpid()) == ::getpid()) return;
  if (shared_page == nullptr) shared_page = attach<SharedPage>(kPageVariable);
  if (SharedPage* page = shared_page) ++page->processes;
}

void count_lost_kernel() {
  if (SharedPage* page = shared_page) ++page->lost_kernels;
}

void count_context() {
  if (SharedPage* page = shared_page) ++page->contexts;
}

void pass_gate(bool is_graph) {
  SharedPage* page = shared_page;
  if (page == nullptr) return;
  if (page->hold.ends_at() != 0) wait_for_release(*page);
  if (Nanoseconds none = 0; page->first_launch == 0) page->first_launch.compare_exchange_strong(none, now());
  (is_graph ? page->graphs : page->kernels).fetch_add(1, std::memory_order_relaxed);
}

Opening::Opening() : page_(shared_page) {
  if (page_ == nullptr) return;
  // Those ahead may be scripts that start one program after another.
  for (const Nanoseconds patience_ends = now() + kLongestInLine;;) {
    page_->opening.renew();
    const std::uint32_t seen = page_->released.count();
    const Nanoseconds left = std::min(page_->in_line.left(), patience_ends - now());
    if (left <= 0) return;
    page_->released.wait(seen, std::min(left, kLease / 4));
  }
}

Opening::~Opening() {
  if (page_ != nullptr) page_->opening.end();
}

Request::Request(bool is_context, std::uint64_t bytes)
    : page_(shared_page), is_context_(is_context), bytes_(bytes) {
  if (page_ != nullptr) verdicts_ = page_->verdict.count();
}

Request::~Request() {
  if (place_ == nullptr || place_->alive_until != place_until_) return;
  place_->failure.error = 0;
  place_->alive_until.compare_exchange_strong(place_until_, 0);
}

void Request::describe(Failure& failure, int status) const {
  failure.is_context = is_context_;
  failure.bytes = static_cast<std::int64_t>(std::min<std::uint64_t>(bytes_, INT64_MAX / 2));
  failure.held_bytes = static_cast<std::int64_t>(held_bytes());
  failure.since = since_;
  failure.error = status;
}

/// Or renews the one that it has, unless it was stopped for so long that another has taken it.
bool Request::take_place(int status) {
  const Nanoseconds time = now();
  const auto take = [&](Waiter& place, Nanoseconds until) {
    return place.alive_until.compare_exchange_strong(until, time + kLease);
  };
  if (place_ == nullptr || !take(*place_, place_until_)) {
    auto* found = std::ranges::find_if(page_->waiters, [&](Waiter& place) {
      const Nanoseconds until = place.alive_until;
      return until < time && take(place, until);
    });
    place_ = found == page_->waiters.end() ? nullptr : found;
    if (place_ == nullptr) return false;
  }
  place_until_ = time + kLease;
  place_->refusals = refusals_;
  describe(place_->failure, status);
  return true;
}

bool Request::should_retry(int status) {
  if (page_ == nullptr || status == 0) return false;
  if (since_ == 0) {
    since_ = now();
    refusals_ = page_->refusals;
  }
  const bool is_lack = status == kOutOfMemory || status == kTooManyClients || status == kTooManyConnections;
  for (bool waited = false; is_lack && page_->refusals == refusals_; waited = true) {
    const Nanoseconds left = page_->company.left();
    // The company that has gone may have left room.
    if (left <= 0 && waited) return true;
    if (left <= 0 || !take_place(status)) break;
    page_->verdict.wait(verdicts_, std::min(left, kLease / 4));
    const std::uint32_t verdicts = page_->verdict.count();
    if (std::exchange(verdicts_, verdicts) != verdicts && page_->refusals == refusals_) return true;
  }
  if (!is_lack && !is_context_) return false;
  describe(page_->last_failure, status);
  ++(is_context_ ? page_->failed_contexts : page_->failed_allocations);
  return false;
}

}  // namespace gpuseat::driver
