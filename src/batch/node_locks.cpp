#include "batch/node_locks.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "ledger/ledger.h"
#include "os/files.h"
#include "os/range_lock.h"

namespace gpuseat::batch {
namespace {

/// Past the bytes of all tasks. Each user has it, shared.
constexpr std::uint64_t kUserByte = (std::uint64_t{1} << 62U) + 8;

std::string target_of(const std::string& link) {
  std::error_code no_link;
  return std::filesystem::read_symlink(link, no_link);
}

}  // namespace

NodeLocks::NodeLocks(const std::string& directory) : link_(os::absolute_path(link_in(directory))) {
  // It goes round again if the last user removes them meanwhile.
  for (os::Backoff backoff;; backoff.wait(os::Deadline::never())) {
    if (target_of(link_).empty()) make(directory);
    const std::string target = target_of(link_);
    file_ = os::Descriptor::open(target, O_RDWR);
    const bool is_mine = file_ && os::try_lock_byte(file_, kUserByte, os::Sharing::kShared);
    if (target.empty() || target != target_of(link_)) continue;
    if (is_mine) return;
    if (!file_)
      throw Error(
          sformat("{} is on a file system without locks, and was last used on another node, which has {}",
                  quoted(directory), quoted(target)),
          sformat("go to that node, or remove {} if no batch runs there", quoted(link_in(directory))));
  }
}

void NodeLocks::make(const std::string& directory) const {
  const std::string path = sformat("/tmp/gpuseat-locks-{}-{}", os::host_name(), ledger::random_id());
  if (os::Descriptor::open(path, O_RDWR | O_CREAT | O_EXCL, 0666) &&
      ::symlink(path.c_str(), link_.c_str()) == 0)
    return;
  const int error = errno;
  ::unlink(path.c_str());
  if (error != EEXIST)
    throw Error(sformat("{} is on a file system without locks, and none can be kept in /tmp for it: {}",
                        quoted(directory), errno_text(error)),
                "put the journal elsewhere, with --journal");
}

NodeLocks::~NodeLocks() {
  // A task that outlives its batch has a byte too.
  if (!os::try_lock_bytes(file_, 0, kUserByte + 1)) return;
  const std::string target = target_of(link_);
  ::unlink(link_.c_str());
  ::unlink(target.c_str());
}

}  // namespace gpuseat::batch
