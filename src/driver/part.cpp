#include "driver/part.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver/variables.h"

namespace gpuseat::driver {
namespace {

// An offset in the file is the part's key, a process's place, and a mebibyte. A place's first byte is locked
// for as long as it is taken.
constexpr unsigned kMebibyteBits = 20;
constexpr off_t kPlaceSize = off_t{1} << 21U;
constexpr off_t kPartSize = kPlaceSize << 10U;

constinit std::atomic<std::uint64_t> whole_mib = 0;
constinit std::atomic<std::uint64_t> each_mib = 0;
constinit std::atomic<off_t> part_start = 0;
int account = -1;
off_t own_place = 0;
pid_t place_owner = 0;  // a forked child has none of its parent's locks

bool set_lock(short type, off_t start, off_t length) {
  struct flock range = {type, SEEK_SET, start, length, 0};
  return ::fcntl(account, F_SETLK, &range) == 0;
}

/// Without the file, each process is held to the part by itself.
void take_place() {
  place_owner = ::getpid();
  Dl_info self{};
  ::dladdr(&account, &self);
  std::array<char, PATH_MAX> path{};
  const int directory = static_cast<int>(std::strrchr(self.dli_fname, '/') - self.dli_fname);
  static_cast<void>(
      std::snprintf(path.data(), path.size(), "%.*s/%s", directory, self.dli_fname, kAccountFile));
  if (account < 0) account = ::open(path.data(), O_RDWR | O_CLOEXEC);
  for (own_place = part_start; own_place < part_start + kPartSize; own_place += kPlaceSize) {
    if (set_lock(F_WRLCK, own_place, 1)) return;
  }
  account = -1;
}

/// The kernel names any one lock in a range, and none of this process's.
off_t mebibytes_of_others(off_t start, off_t end) {  // NOLINT(misc-no-recursion)
  struct flock found = {F_WRLCK, SEEK_SET, start, end - start, 0};
  if (start >= end || ::fcntl(account, F_GETLK, &found) != 0 || found.l_type == F_UNLCK) return 0;
  const off_t place = found.l_start / kPlaceSize * kPlaceSize;
  return found.l_len - 1 + mebibytes_of_others(start, place) + mebibytes_of_others(place + kPlaceSize, end);
}

}  // namespace

void join_part() {
  char* rest = std::getenv(kMemoryVariable);  // NOLINT(concurrency-mt-unsafe)
  if (rest == nullptr) return;
  const auto next = [&] { return std::strtoull(rest + (*rest == ':' ? 1 : 0), &rest, 10); };
  whole_mib = next();
  const std::uint64_t each = next();
  part_start = static_cast<off_t>(next() % INT32_MAX) * kPartSize;
  each_mib = each;
}

std::optional<std::uint64_t> part_size() {
  return each_mib == 0 ? std::nullopt : std::optional(each_mib << kMebibyteBits);
}

void announce(std::uint64_t held) {
  if (each_mib == 0) return;
  if (place_owner != ::getpid()) take_place();
  const off_t length = 1 + std::min(static_cast<off_t>(held >> kMebibyteBits), kPlaceSize - 2);
  set_lock(F_WRLCK, own_place, length);
  set_lock(F_UNLCK, own_place + length, kPlaceSize - length);
}

std::uint64_t allowance() {
  if (each_mib == 0) return UINT64_MAX;
  if (place_owner != ::getpid()) take_place();
  const auto others = static_cast<std::uint64_t>(mebibytes_of_others(part_start, part_start + kPartSize));
  return std::min<std::uint64_t>(each_mib, whole_mib - std::min<std::uint64_t>(others, whole_mib))
         << kMebibyteBits;
}

}  // namespace gpuseat::driver
