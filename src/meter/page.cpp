#include "meter/page.h"

#include <sys/mman.h>
#include <sys/shm.h>

#include "driver/page.h"
#include "driver/variables.h"
#include "gpu/interposer.h"

namespace gpuseat::meter {
namespace {

static_assert(Page::kLeaseSeconds == static_cast<double>(driver::kLease) / driver::kSecond);

double in_seconds(driver::Nanoseconds time) { return static_cast<double>(time) / driver::kSecond; }

std::optional<Lack> lack_in(const driver::Failure& failure) {
  const int error = failure.error;
  if (error == 0) return std::nullopt;
  return Lack{error, failure.is_context, failure.bytes, failure.held_bytes, in_seconds(failure.since)};
}

/// A launch that was killed as it waited cannot stop the watch, but it waited no longer than the lease.
driver::Nanoseconds end_of_wait(const driver::SharedPage& page) {
  const driver::Nanoseconds lease = page.hold.ends_at();
  return lease == 0 ? driver::now() : std::min(lease, driver::now());
}

/// Renews an order, or ends it and wakes those who wait on it.
void set_order(driver::Lease& order, bool stands, driver::Wakeup& ended) {
  if (stands) return order.renew();
  if (order.ends_at() == 0) return;
  order.end();
  ended.send();
}

}  // namespace

Page::Page() {
  const int id = ::shmget(IPC_PRIVATE, sizeof(driver::SharedPage), 0600);
  if (id < 0) return;
  void* address = ::shmat(id, nullptr, 0);
  // Linux lets others attach it until the last has detached.
  ::shmctl(id, IPC_RMID, nullptr);
  if (reinterpret_cast<std::intptr_t>(address) == -1) return;
  // Or each reaper would keep the pages of all earlier tasks.
  ::madvise(address, sizeof(driver::SharedPage), MADV_DONTFORK);
  id_ = id;
  page_ = static_cast<driver::SharedPage*>(address);
  page_->token = driver::now();
}

Page::~Page() {
  let_go();
  set_in_line(false);
  set_company(false);
  if (page_ != nullptr) ::shmdt(page_);
}

EnvironmentChanges Page::environment(const Environment& env, const std::string& runtime_parent) const {
  EnvironmentChanges changes = page_ == nullptr ? EnvironmentChanges() : gpu::interpose(env, runtime_parent);
  if (!changes.empty()) changes[driver::kPageVariable] = sformat("{}:{}", id_, page_->token.load());
  return changes;
}

PageReading Page::read() const {
  if (page_ == nullptr) return {};
  PageReading reading{page_->processes, page_->contexts, page_->kernels, page_->graphs};
  if (const driver::Nanoseconds first = page_->first_launch; first != 0)
    reading.first_launch = in_seconds(first);
  reading.held_seconds = in_seconds(page_->held.read(end_of_wait(*page_)));
  const driver::Nanoseconds time = driver::now();
  for (const driver::Waiter& waiter : page_->waiters) {
    if (waiter.alive_until < time || waiter.refusals != page_->refusals) continue;
    if (const auto lack = lack_in(waiter.failure)) reading.waiting.push_back(*lack);
  }
  reading.failed_allocations = page_->failed_allocations;
  reading.failed_contexts = page_->failed_contexts;
  reading.is_opening = page_->opening.left() > 0;
  reading.lost_kernels = page_->lost_kernels;
  reading.last_failure = lack_in(page_->last_failure);
  return reading;
}

double Page::now() { return in_seconds(driver::now()); }

void Page::hold() {
  if (page_ == nullptr) return;
  if (page_->hold.left() <= 0) page_->held.stop(end_of_wait(*page_));
  page_->hold.renew();
}

void Page::let_go() {
  if (page_ == nullptr || page_->hold.ends_at() == 0) return;
  const driver::Nanoseconds end = end_of_wait(*page_);
  page_->hold.end();
  page_->held.stop(end);
  page_->released.send();
}

void Page::set_in_line(bool is_in_line) {
  if (page_ != nullptr) set_order(page_->in_line, is_in_line, page_->released);
}

void Page::set_company(bool has_company) {
  if (page_ != nullptr) set_order(page_->company, has_company, page_->verdict);
}

void Page::retry() {
  if (page_ != nullptr) page_->verdict.send();
}

void Page::let_fail() {
  if (page_ == nullptr) return;
  ++page_->refusals;
  page_->verdict.send();
}

}  // namespace gpuseat::meter
