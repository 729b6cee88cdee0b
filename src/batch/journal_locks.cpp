#include "batch/journal_locks.h"

#include <fcntl.h>

#include <filesystem>

#include "base/text.h"

namespace gpuseat::batch {
namespace {

constexpr std::uint64_t kDoor = 0;
constexpr std::uint64_t kPresence = 1;
constexpr std::uint64_t kTurn = (std::uint64_t{1} << 62U) + 4;
std::uint64_t byte_of(std::uint64_t key) { return 2 + (key >> 2U); }

}  // namespace

JournalLocks::JournalLocks(const std::string& directory, int flags)
    : path_(directory + "/locks"), file_(os::Descriptor::open(path_, flags, 0666)) {
  const std::string link = NodeLocks::link_in(directory);
  std::error_code none;
  if (!file_ || (!std::filesystem::is_symlink(link, none) && os::can_be_locked(file_))) return;
  if (flags != O_RDONLY) on_node_ = std::make_unique<NodeLocks>(directory);
  path_ = link;
  file_ = os::Descriptor::open(link, flags & O_ACCMODE);
  are_elsewhere_ = !file_ && std::filesystem::is_symlink(link, none);
}

// On NFS a lock on the file itself is what brings another node's writes.
os::ByteLock JournalLocks::turn(const os::Descriptor& journal) const {
  return {on_node_ ? file_ : journal, on_node_ ? kTurn : 0};
}

os::ByteLock JournalLocks::door() const { return {file_, kDoor}; }
bool JournalLocks::enter(os::Sharing sharing) const { return os::try_lock_byte(file_, kPresence, sharing); }
void JournalLocks::leave() const { os::unlock_byte(file_, kPresence); }
bool JournalLocks::has_batch() const { return are_elsewhere_ || os::is_byte_locked(file_, kPresence); }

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
bool JournalLocks::is_claimed(std::uint64_t key) const {
  return are_elsewhere_ || os::is_byte_locked(file_, byte_of(key));
}

}  // namespace gpuseat::batch
