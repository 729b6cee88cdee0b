#include "batch/journal_locks.h"

#include <fcntl.h>

#include "base/text.h"

namespace gpuseat::batch {
namespace {

constexpr std::uint64_t kDoor = 0;
constexpr std::uint64_t kPresence = 1;
std::uint64_t byte_of(std::uint64_t key) { return 2 + (key >> 2U); }

}  // namespace

JournalLocks::JournalLocks(const std::string& directory, int flags)
    : path_(directory + "/locks"), file_(os::Descriptor::open(path_, flags, 0666)) {}

os::ByteLock JournalLocks::door() const { return {file_, kDoor}; }
bool JournalLocks::enter(os::Sharing sharing) const { return os::try_lock_byte(file_, kPresence, sharing); }
void JournalLocks::leave() const { os::unlock_byte(file_, kPresence); }
bool JournalLocks::has_batch() const { return file_ && os::is_byte_locked(file_, kPresence); }

os::Descriptor JournalLocks::claim(std::uint64_t key) const {
  os::Descriptor file = os::Descriptor::open(path_, O_RDWR);
  if (!file) {
    const std::string reason = errno_text(errno);
    throw Error(sformat("cannot open {}: {}", quoted(path_), reason),
                os::remedy_for_open("run the same command again"));
  }
  if (!os::try_lock_byte(file, byte_of(key))) file.close();
  return file;
}

void JournalLocks::release(std::uint64_t key, const os::Descriptor& claim) {
  os::unlock_byte(claim, byte_of(key));
}
bool JournalLocks::is_claimed(std::uint64_t key) const { return os::is_byte_locked(file_, byte_of(key)); }

}  // namespace gpuseat::batch
