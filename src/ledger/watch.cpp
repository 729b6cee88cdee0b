#include "ledger/watch.h"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

namespace gpuseat::reserve {
namespace {

constexpr int kSlowestMs = 5000;
/// Where there is no event to wait for: a user has 128 inotify instances, and old kernels no pidfd.
constexpr int kBlindMs = 40;

}  // namespace

Watch::Watch(const Ledger& ledger, const os::ProcessId& process)
    : ledger_(ledger), process_(process), notices_(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {}

void Watch::wait(const std::vector<const Request*>& requests, const os::Deadline& deadline) {
  constexpr std::uint32_t kEvents = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DONT_FOLLOW;
  Ints watches;
  bool blind = process_.descriptor() < 0;
  for (const Request* request : requests) {
    watches.push_back(::inotify_add_watch(notices_.get(), ledger_.path_of(request->id).c_str(), kEvents));
    blind = blind || watches.back() < 0 || !request->guarded;
  }
  const auto unchanged = [&](const Request* request) { return ledger_.find(request->id) == *request; };
  // The kernel announces a closed file just before it lifts the lock, so every event is looked into again.
  for (int pause_ms = 1;
       std::all_of(requests.begin(), requests.end(), unchanged) && !deadline.passed() && !process_.ended();) {
    std::array<pollfd, 2> sources{{{notices_.get(), POLLIN, 0}, {process_.descriptor(), POLLIN, 0}}};
    ::poll(sources.data(), sources.size(), std::min(pause_ms, deadline.left_ms()));
    pause_ms = std::min(pause_ms * 4, blind ? kBlindMs : kSlowestMs);
    for (std::array<char, 4096> events{}; ::read(notices_.get(), events.data(), events.size()) > 0;)
      pause_ms = 1;
  }
  for (const int watch : watches) ::inotify_rm_watch(notices_.get(), watch);
}

}  // namespace gpuseat::reserve
