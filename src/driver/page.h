#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdint>
#include <ctime>

/// What the library and the engine share. Either side may be killed at any moment, so nothing here is a lock.
namespace gpuseat::driver {

/// Of CLOCK_MONOTONIC.
using Nanoseconds = std::int64_t;
inline constexpr Nanoseconds kSecond = 1'000'000'000;
inline constexpr Nanoseconds kLease = kSecond / 10 * 9;

inline Nanoseconds now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

/// An order or a report that runs out unless it is renewed.
class Lease {
 public:
  void renew() { end_ = now() + kLease; }
  void end() { end_ = 0; }
  [[nodiscard]] Nanoseconds ends_at() const { return end_; }
  /// Not positive once it has run out, or where a time namespace makes it seem to last for ever.
  [[nodiscard]] Nanoseconds left() const {
    const Nanoseconds end = end_;
    const Nanoseconds rest = end == 0 ? 0 : end - now();
    return rest > kLease ? 0 : rest;
  }

 private:
  std::atomic<Nanoseconds> end_;
};

/// A futex that counts its signals.
class Wakeup {
 public:
  [[nodiscard]] std::uint32_t count() const { return count_; }
  void send() {
    ++count_;
    ::syscall(SYS_futex, &count_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }
  /// May return early. `patience` is less than a second.
  void wait(std::uint32_t seen, Nanoseconds patience) {
    const timespec time{0, patience};
    ::syscall(SYS_futex, &count_, FUTEX_WAIT, seen, &time, nullptr, 0);
  }

 private:
  std::atomic<std::uint32_t> count_;
};

/// A stopwatch in one word, which anyone may start, stop or read: twice the total, or while it runs, one more
/// than twice the total less the time of its start.
class WaitClock {
 public:
  void start(Nanoseconds time) {
    if (Nanoseconds word = word_; !runs(word)) word_.compare_exchange_strong(word, word - 2 * time + 1);
  }
  void stop(Nanoseconds time) {
    if (Nanoseconds word = word_; runs(word)) word_.compare_exchange_strong(word, word - 1 + 2 * time);
  }
  [[nodiscard]] Nanoseconds read(Nanoseconds time) const {
    const Nanoseconds word = word_;
    return runs(word) ? (word - 1) / 2 + time : word / 2;
  }

 private:
  static bool runs(Nanoseconds word) { return word % 2 != 0; }

  std::atomic<Nanoseconds> word_;
};

struct Failure {
  std::atomic<std::int32_t> error;  ///< written last, and 0 while there is none
  std::atomic<bool> is_context;
  std::atomic<std::int64_t> bytes;
  std::atomic<std::int64_t> held_bytes;
  std::atomic<Nanoseconds> since;
};

/// The place of a call that waits, which renews `alive_until` so that a killed one's place comes free.
struct Waiter {
  std::atomic<Nanoseconds> alive_until;
  std::atomic<std::uint32_t> refusals;  ///< the page's count when it began to wait
  Failure failure;
};

/// Starts as zeros. One of another size is taken for another release's, and is not used.
struct SharedPage {
  std::atomic<std::uint64_t> token;

  // The engine's orders.
  Lease hold;
  Lease in_line;
  Wakeup released;  ///< from either
  Lease company;
  Wakeup verdict;  ///< waiting calls try again, unless `refusals` has grown
  std::atomic<std::uint32_t> refusals;

  // The library's reports.
  std::atomic<std::uint64_t> kernels;
  std::atomic<std::uint64_t> graphs;
  std::atomic<Nanoseconds> first_launch;
  WaitClock held;
  Lease opening;
  std::atomic<std::int32_t> processes;
  std::atomic<std::int32_t> contexts;
  std::atomic<std::int32_t> failed_allocations;
  std::atomic<std::int32_t> failed_contexts;
  std::atomic<std::int32_t> lost_kernels;
  Failure last_failure;
  std::array<Waiter, 64> waiters;
};

}  // namespace gpuseat::driver
