#include "driver/stop_signals.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

constexpr int kAskAgainMs = 200;
constexpr int kMostRequests = 50;

pid_t reaper = 0;
pid_t client = 0;  ///< a forked child has no GPU work

void ask_reaper(int signal, siginfo_t* sent, void* /*context*/) {
  struct sigaction current {};
  ::sigaction(signal, nullptr, &current);
  // A later handler of the program's has called its predecessor.
  if (current.sa_sigaction != ask_reaper) return;
  const bool is_answer = sent->si_code == SI_QUEUE && sent->si_pid == reaper;
  for (int asked = 0; !is_answer && ::getpid() == client && asked < kMostRequests; ++asked) {
    if (::sigqueue(reaper, kStopRequest, {.sival_int = signal}) != 0) break;
    ::poll(nullptr, 0, kAskAgainMs);
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

/// The variable may have come from another node.
bool is_reaper(pid_t pid) {
  std::array<char, 32> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), "/proc/%d/comm", pid));
  const int file = ::open(text.data(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool has_name = ::read(file, text.data(), text.size() - 1) > 0;
  ::close(file);
  return has_name && std::string_view(text.data()).starts_with("gpuseat-reaper\n");
}

}  // namespace

void defer_stop_signals() {
  const char* order = std::getenv(kReaperVariable);  // NOLINT(concurrency-mt-unsafe)
  if (order == nullptr) return;
  char* rest = nullptr;
  reaper = static_cast<pid_t>(std::strtol(order, &rest, 10));
  if (*rest != ':' || !is_reaper(reaper)) return;
  // A process that caught the warning would be taken for one that expects it.
  const long warning = std::strtol(rest + 1, nullptr, 10);
  client = ::getpid();
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM}) {
    struct sigaction action {};
    if (signal == warning || ::sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL)
      continue;
    action.sa_sigaction = ask_reaper;
    // The answer is the same signal, and must get through to the thread that waits.
    action.sa_flags = SA_SIGINFO | SA_NODEFER | SA_RESTART;
    ::sigaction(signal, &action, nullptr);
  }
}

}  // namespace gpuseat::driver
