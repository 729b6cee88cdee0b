#include "os/runtime_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "os/files.h"

namespace gpuseat::os {
namespace {

constexpr Milliseconds kLockPatience{20000};

Error unusable(const std::string& path, const std::string& why) {
  return {sformat("the runtime directory {} {}", quoted(path), why),
          "remove it, or name another node-local directory with GPUSEAT_RUNTIME_DIR"};
}

}  // namespace

RuntimeDirectory::RuntimeDirectory(const std::string& parent)
    : path_(sformat("{}/gpuseat-{}", absolute_path(parent), ::geteuid())) {}

Descriptor RuntimeDirectory::open() const {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  Descriptor directory = Descriptor::open(path_, kFlags);
  if (!directory && errno == ENOENT && make_directories(path_.substr(0, path_.rfind('/') + 1)) &&
      (::mkdir(path_.c_str(), 0700) == 0 || errno == EEXIST)) {
    directory = Descriptor::open(path_, kFlags);
  }
  struct stat status {};
  if (!directory || ::fstat(directory.get(), &status) != 0) {
    const bool is_link = errno == ELOOP || errno == ENOTDIR;
    throw unusable(path_, is_link ? "is a link or a file" : "cannot be opened: " + errno_text(errno));
  }
  if (status.st_uid != ::geteuid()) {
    throw unusable(path_, sformat("belongs to another user (uid {})", status.st_uid));
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) throw unusable(path_, "can be written by other users");
  return directory;
}

bool RuntimeDirectory::is_trusted() const {
  try {
    return static_cast<bool>(open());
  } catch (const Error&) {
    return false;
  }
}

Descriptor RuntimeDirectory::lock(Sharing sharing) const {
  Descriptor directory = open();
  if (!directory.lock(Deadline(kLockPatience), sharing))
    throw unusable(path_, "cannot be locked: " + errno_text(errno));
  return directory;
}

void RuntimeDirectory::update_lines(std::string_view name,
                                    const std::function<void(Strings&)>& change) const {
  const Descriptor held = lock();
  const std::string path = file(name);
  const Strings before = split(read_file(path).value_or(""), '\n');
  Strings lines = before;
  change(lines);
  if (lines != before && !replace_file(path, join(lines, "\n"))) {
    throw unusable(path_, "cannot be written: " + errno_text(errno));
  }
}

}  // namespace gpuseat::os
