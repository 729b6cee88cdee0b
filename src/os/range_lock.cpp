#include "os/range_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/lists.h"
#include "base/text.h"

namespace gpuseat::os {
namespace {

struct flock range_of(std::uint64_t byte, short type) {
  struct flock range {};
  range.l_type = type;
  range.l_start = static_cast<off_t>(byte);
  range.l_len = 1;
  return range;
}

bool set_lock(const Descriptor& file, std::uint64_t byte, short type, int command) {
  struct flock range = range_of(byte, type);
  return TEMP_FAILURE_RETRY(::fcntl(file.get(), command, &range)) == 0;
}

Error no_locks() {
  return {"cannot lock the journal: " + errno_text(errno),
          "put it on a file system with locks, with --journal"};
}

}  // namespace

bool try_lock_byte(const Descriptor& file, std::uint64_t byte, Sharing sharing) {
  if (set_lock(file, byte, sharing == Sharing::kAlone ? F_WRLCK : F_RDLCK, F_OFD_SETLK)) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw no_locks();
}

bool is_byte_locked(const Descriptor& file, std::uint64_t byte) {
  struct flock range = range_of(byte, F_RDLCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void unlock_byte(const Descriptor& file, std::uint64_t byte) { set_lock(file, byte, F_UNLCK, F_OFD_SETLK); }

ByteLock::ByteLock(const Descriptor& file, std::uint64_t byte) : file_(file), byte_(byte) {
  if (!set_lock(file, byte, F_WRLCK, F_OFD_SETLKW)) throw no_locks();
}

std::string local_lock_option(const std::string& path, std::string_view mounts) {
  Strings options;
  std::size_t longest = 0;
  for (const std::string& line : split(mounts, '\n')) {
    const Strings fields = words(line);
    if (fields.size() < 4 || fields[1].size() < longest ||
        !(fields[1] == "/" || (path + "/").starts_with(fields[1] + "/")))
      continue;
    longest = fields[1].size();
    options = split(fields[3], ',');
  }
  for (const char* option : {"localflock", "nolock", "local_lock=all", "local_lock=posix"}) {
    if (holds<std::string>(options, option)) return option;
  }
  return "";
}

}  // namespace gpuseat::os
