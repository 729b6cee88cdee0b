#include "os/signal_masks.h"

#include <csignal>
#include <thread>

#include "base/text.h"
#include "os/files.h"

namespace gpuseat::os {
namespace {

constexpr std::uint64_t bit_of(int signal) { return std::uint64_t{1} << (signal - 1); }

constexpr std::uint64_t kBlockableSignals = (bit_of(SIGSYS + 1) - 1) & ~(bit_of(SIGKILL) | bit_of(SIGSTOP));

}  // namespace

SignalMasks::SignalMasks(pid_t pid, const Deadline& deadline) {
  // Often, since a script may spend most of its time on starting commands.
  for (;; std::this_thread::sleep_for(Milliseconds(1))) {
    const std::string status = read_file(sformat("/proc/{}/status", pid)).value_or("");
    const auto mask = [&](std::string_view key) {
      return to_uint64(word_after(status, key), 16).value_or(0);
    };
    caught_ = mask("SigCgt:");
    ignored_ = mask("SigIgn:");
    blocked_ = mask("SigBlk:");
    if ((blocked_ & kBlockableSignals) != kBlockableSignals || deadline.passed()) return;
  }
}

bool SignalMasks::would_die_of(int signal) const {
  const std::uint64_t harmless = bit_of(SIGCHLD) | bit_of(SIGCONT) | bit_of(SIGURG) | bit_of(SIGWINCH);
  return !handles(signal) && ((ignored_ | harmless) & bit_of(signal)) == 0;
}

bool SignalMasks::handles(int signal) const { return ((caught_ | blocked_) & bit_of(signal)) != 0; }

}  // namespace gpuseat::os
