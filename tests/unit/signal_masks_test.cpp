#include "os/signal_masks.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "os/spawn.h"

namespace gpuseat::os {
namespace {

/// The masks of a child that catches SIGUSR1, ignores SIGHUP, and at first blocks all signals.
SignalMasks masks_of_child(bool unblocks, const Deadline& deadline) {
  const pid_t child = fork_child([&] {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
    static_cast<void>(std::signal(SIGUSR1, [](int) {}));
    static_cast<void>(std::signal(SIGUSR2, SIG_DFL));
    static_cast<void>(std::signal(SIGHUP, SIG_IGN));
    static_cast<void>(std::raise(SIGSTOP));
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    if (unblocks) ::pthread_sigmask(SIG_UNBLOCK, &all, nullptr);
    return ::pause();
  });
  ::waitpid(child, nullptr, WUNTRACED);
  ::kill(child, SIGCONT);
  const SignalMasks masks(child, deadline);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return masks;
}

TEST(SignalMasks, AMomentWithAllSignalsBlockedIsNotTakenForHandlingThem) {
  const SignalMasks masks = masks_of_child(true, Deadline::after(60));
  EXPECT_TRUE(masks.handles(SIGUSR1));
  EXPECT_FALSE(masks.handles(SIGUSR2) || masks.handles(SIGHUP));
  EXPECT_TRUE(masks.would_die_of(SIGUSR2));
  EXPECT_FALSE(masks.would_die_of(SIGUSR1) || masks.would_die_of(SIGHUP) || masks.would_die_of(SIGWINCH));
}

TEST(SignalMasks, AProcessThatKeepsThemBlockedWaitsForThem) {
  const SignalMasks masks = masks_of_child(false, Deadline::after(0.06));
  EXPECT_TRUE(masks.handles(SIGUSR2));
  EXPECT_FALSE(masks.would_die_of(SIGUSR2));
  EXPECT_TRUE(masks.would_die_of(SIGKILL));
}

}  // namespace
}  // namespace gpuseat::os
