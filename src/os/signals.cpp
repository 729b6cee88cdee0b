#include "os/signals.h"

#include <unistd.h>

#include <cerrno>

namespace gpuseat::os {

HeldSignals::HeldSignals(const std::vector<int>& signals) {
  sigemptyset(&held_);
  for (const int signal : signals) sigaddset(&held_, signal);
  ::pthread_sigmask(SIG_BLOCK, &held_, &before_);
}

void HeldSignals::release() const { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

siginfo_t HeldSignals::next() const {
  siginfo_t info{};
  TEMP_FAILURE_RETRY(::sigwaitinfo(&held_, &info));
  return info;
}

std::optional<int> HeldSignals::next(const Deadline& deadline) const {
  const long left = deadline.left_ms();
  const timespec patience{left / 1000, left % 1000 * 1000000};
  const int signal = ::sigtimedwait(&held_, nullptr, &patience);
  return signal > 0 ? std::optional(signal) : std::nullopt;
}

}  // namespace gpuseat::os
