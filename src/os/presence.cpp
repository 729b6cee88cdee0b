#include "os/presence.h"

#include <fcntl.h>

#include "base/text.h"

namespace gpuseat::os {
namespace {

constexpr off_t kIds = off_t{1} << 32U;

off_t first_byte(const std::string& name) {
  return static_cast<off_t>(stable_hash(name) % (1U << 30U)) * kIds;
}

}  // namespace

Presence::Presence() : proc_(Descriptor::open("/proc", O_RDONLY | O_DIRECTORY)) {}

void Presence::show(const std::string& name, std::uint32_t id) const {
  struct flock lock {
    .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = first_byte(name) + id, .l_len = 1
  };
  ::fcntl(proc_.get(), F_OFD_SETLK, &lock);
}

void Presence::hide() const {
  struct flock lock {
    .l_type = F_UNLCK, .l_whence = SEEK_SET
  };
  ::fcntl(proc_.get(), F_OFD_SETLK, &lock);
}

std::vector<std::uint32_t> Presence::ids(const std::string& name) const {
  std::vector<std::uint32_t> found;
  // The kernel names one lock in a range, so the ranges on both sides of it are asked for next.
  for (std::vector<std::pair<off_t, off_t>> ranges{{first_byte(name), first_byte(name) + kIds}};
       !ranges.empty();) {
    const auto [first, end] = ranges.back();
    ranges.pop_back();
    struct flock lock {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = first, .l_len = end - first
    };
    if (first >= end || ::fcntl(proc_.get(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK ||
        lock.l_len != 1)
      continue;
    found.push_back(static_cast<std::uint32_t>(lock.l_start % kIds));
    ranges.emplace_back(first, lock.l_start);
    ranges.emplace_back(lock.l_start + 1, end);
  }
  return found;
}

}  // namespace gpuseat::os
