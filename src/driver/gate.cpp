#include "driver/gate.h"

#include <cerrno>
#include <csignal>

#include "driver/attach.h"
#include "driver/gate_page.h"
#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

constinit std::atomic<GatePage*> gate = nullptr;
constinit std::atomic<GatedProcess*> own_listing = nullptr;
constinit std::atomic<bool> is_unmovable = false;

[[gnu::noinline]] void wait_until_open(GatePage& page) {
  const int programs_errno = errno;
  for (std::uint32_t seen = page.opened.count(); page.closed; seen = page.opened.count()) {
    // Again and again, for a guard that takes over from a killed one.
    page.used = true;
    page.opened.wait(seen, kLease);
  }
  errno = programs_errno;
}

}  // namespace

void attach_gate() {
  if (own_listing == nullptr) gate = attach(kGateVariable, gate.load());
}

void join_gate() {
  attach_gate();
  GatePage* page = gate;
  if (page == nullptr) return;
  const pid_t own = ::getpid();
  const auto take = [&](GatedProcess& place) {
    std::int32_t pid = place.pid;
    return (pid == 0 || pid == own || (::kill(pid, 0) != 0 && errno == ESRCH)) &&
           place.pid.compare_exchange_strong(pid, own);
  };
  // One that finds no place is not known to the guard, which then does not lend its card.
  for (GatedProcess& place : page->processes) {
    if (!take(place)) continue;
    place.is_unmovable = is_unmovable.load();
    own_listing = &place;
    return;
  }
}

bool has_gate() { return gate != nullptr; }

bool watches_use() { return has_gate() && gate.load()->watches_use; }

void await_gate() {
  GatePage* page = gate;
  if (page == nullptr) return;
  // Most calls only read, so that threads do not contend for the line.
  if (!page->used) page->used = true;
  if (page->closed) wait_until_open(*page);
}

void mark_unmovable() {
  is_unmovable = true;
  if (GatedProcess* listing = own_listing) listing->is_unmovable = true;
}

}  // namespace gpuseat::driver
