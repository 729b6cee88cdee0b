#include "os/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>

namespace gpuseat::os {

HeldSignals::HeldSignals(const std::vector<int>& signals) {
  sigset_t held;
  sigemptyset(&held);
  for (const int signal : signals) {
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) sigaddset(&held, signal);
  }
  queue_ = Descriptor(::signalfd(-1, &held, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!queue_) throw out_of_descriptors();
  ::pthread_sigmask(SIG_BLOCK, &held, &before_);
}

void HeldSignals::release() const { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::vector<Signal> HeldSignals::take() const {
  std::vector<Signal> signals;
  for (signalfd_siginfo info{}; ::read(queue_.get(), &info, sizeof(info)) > 0;)
    signals.push_back({static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL,
                       static_cast<pid_t>(info.ssi_pid),
                       info.ssi_code == SI_QUEUE ? std::optional(info.ssi_int) : std::nullopt});
  return signals;
}

bool termination_is_pending() {
  sigset_t pending;
  ::sigpending(&pending);
  return std::ranges::any_of(std::vector{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
                             [&](int signal) { return sigismember(&pending, signal) == 1; });
}

void die_of(int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  static_cast<void>(std::signal(signal, SIG_DFL));
  ::pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  static_cast<void>(std::raise(signal));
  ::_exit(128 + signal);
}

}  // namespace gpuseat::os
