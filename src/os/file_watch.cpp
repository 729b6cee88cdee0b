#include "os/file_watch.h"

#include <sys/inotify.h>

namespace gpuseat::os {

FileWatch::FileWatch(const std::string& path) : notices_(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  if (::inotify_add_watch(notices_.get(), path.c_str(), IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE) < 0)
    notices_.close();
}

double FileWatch::longest_wait(double seconds) const { return notices_ ? seconds : std::min(seconds, 0.04); }

void FileWatch::clear() const { static_cast<void>(notices_.read_all(1 << 20)); }

void FileWatch::wait(double seconds) const {
  static_cast<void>(notices_.wait_readable(Deadline::after(longest_wait(seconds))));
  clear();
}

}  // namespace gpuseat::os
