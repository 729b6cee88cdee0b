#include "ledger/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

namespace gpuseat::ledger {
namespace {

constexpr int kSlowestMs = 5000;
/// Where there is no event to wait for: a user has 128 inotify instances, and old kernels no pidfd.
constexpr int kBlindMs = 40;

}  // namespace

bool Watch::wait(const Sources& sources, const os::Deadline& deadline) {
  constexpr std::uint32_t kEvents = IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_DONT_FOLLOW;
  const int process = sources.process == nullptr ? -1 : sources.process->descriptor();
  bool blind = sources.process != nullptr && process < 0;
  std::vector<os::Descriptor> places;
  Ints watches;
  for (const Entry* request : sources.requests) {
    os::Descriptor place =
        request->stage == Stage::kWaiting
            ? os::Descriptor::open(ledger_.place_of(*request), O_RDONLY | O_NONBLOCK | O_NOFOLLOW)
            : os::Descriptor();
    if (place) {
      places.push_back(std::move(place));
      continue;
    }
    if (!notices_) notices_ = os::Descriptor(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    watches.push_back(::inotify_add_watch(notices_.get(), ledger_.path_of(request->id).c_str(), kEvents));
    blind = blind || watches.back() < 0 || !request->guarded;
  }
  std::vector<pollfd> events{{notices_.get(), POLLIN, 0}, {process, POLLIN, 0}};
  for (const int descriptor : sources.descriptors) events.push_back({descriptor, POLLIN, 0});
  for (const os::Descriptor& place : places) events.push_back({place.get(), 0, 0});

  const auto unchanged = [&](const Entry* request) { return ledger_.find(request->id) == *request; };
  const auto is_due = [&] {
    return (sources.process != nullptr && sources.process->ended()) ||
           !std::ranges::all_of(sources.requests, unchanged);
  };
  // The kernel announces a closed file just before it lifts the lock, so every event is looked into again.
  bool due = false;
  for (int pause_ms = 1; !due && !(due = is_due()) && !deadline.passed();) {
    ::poll(events.data(), events.size(), std::min(pause_ms, deadline.left_ms()));
    pause_ms = std::min(pause_ms * 8, blind ? kBlindMs : kSlowestMs);
    for (std::array<char, 4096> notices{};
         notices_ && ::read(notices_.get(), notices.data(), notices.size()) > 0;)
      pause_ms = 1;
    due =
        std::any_of(events.begin() + 2, events.end(), [](const pollfd& event) { return event.revents != 0; });
  }
  for (const int watch : watches) ::inotify_rm_watch(notices_.get(), watch);
  return due;
}

}  // namespace gpuseat::ledger
