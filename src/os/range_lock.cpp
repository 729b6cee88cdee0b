#include "os/range_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/lists.h"
#include "base/text.h"
#include "os/files.h"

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

/// Only if the clients with the mount's settings file say so, since the default is no.
bool beegfs_locks_globally(const Strings& options, const std::string& clients) {
  const auto file =
      std::ranges::find_if(options, [](auto& option) { return option.starts_with("cfgFile="); });
  bool found = false;
  for (const std::string& client : list_directory(clients)) {
    const std::string text = read_file(sformat("{}/{}/config", clients, client)).value_or("");
    const Strings settings = split(replaced(text, " = ", "="), '\n');
    if (file != options.end() && contains(text, "cfgFile") && !holds(settings, *file)) continue;
    if (!holds<std::string>(settings, "tuneUseGlobalFileLocks=1")) return false;
    found = true;
  }
  return found;
}

}  // namespace

bool can_be_locked(const Descriptor& file) {
  struct flock range = range_of(0, F_RDLCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0;
}

bool try_lock_byte(const Descriptor& file, std::uint64_t byte, Sharing sharing) {
  if (set_lock(file, byte, sharing == Sharing::kAlone ? F_WRLCK : F_RDLCK, F_OFD_SETLK)) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw no_locks();
}

bool try_lock_bytes(const Descriptor& file, std::uint64_t first, std::uint64_t count) {
  struct flock range = range_of(first, F_WRLCK);
  range.l_len = static_cast<off_t>(count);
  return count == 0 || ::fcntl(file.get(), F_OFD_SETLK, &range) == 0;
}

bool is_byte_locked(const Descriptor& file, std::uint64_t byte) {
  struct flock range = range_of(byte, F_RDLCK);
  return ::fcntl(file.get(), F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
}

void unlock_byte(const Descriptor& file, std::uint64_t byte) { set_lock(file, byte, F_UNLCK, F_OFD_SETLK); }

ByteLock::ByteLock(const Descriptor& file, std::uint64_t byte) : file_(file), byte_(byte) {
  if (!set_lock(file, byte, F_WRLCK, F_OFD_SETLKW)) throw no_locks();
}

std::string local_lock_option(const std::string& path, std::string_view mounts,
                              const std::string& beegfs_clients) {
  std::string type;
  Strings options;
  std::size_t longest = 0;
  for (const std::string& line : split(mounts, '\n')) {
    const Strings fields = words(line);
    if (fields.size() < 4) continue;
    const std::string place = replaced(fields[1], "\\040", " ");
    if (place.size() < longest || !(place == "/" || (path + "/").starts_with(place + "/"))) continue;
    longest = place.size();
    type = fields[2];
    options = split(fields[3], ',');
  }
  if (type == "beegfs" && !beegfs_locks_globally(options, beegfs_clients))
    return "BeeGFS's tuneUseGlobalFileLocks off";
  if (type == "fuse.sshfs") return "sshfs";
  for (const char* option : {"localflock", "nolock", "local_lock=all", "local_lock=posix", "nobrl"}) {
    if (holds<std::string>(options, option)) return option;
  }
  return "";
}

}  // namespace gpuseat::os
