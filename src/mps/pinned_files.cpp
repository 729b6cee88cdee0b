#include "mps/pinned_files.h"

#include <fcntl.h>
#include <unistd.h>

#include "os/files.h"

namespace gpuseat::mps {

void PinnedFiles::pin(const std::string& directory) {
  // systemd-tmpfiles leaves a directory alone while it has this lock.
  directory_ = os::Descriptor::open(directory, O_RDONLY | O_DIRECTORY);
  static_cast<void>(directory_.lock(os::Deadline::after(0), os::Sharing::kShared));
  for (const std::string& place : {directory, directory + "/logs"}) {
    for (const std::string& name : os::list_directory(place)) {
      const std::string path = sformat("{}/{}", place, name);
      if (name == "logs" || files_.contains(path)) continue;
      if (os::Descriptor file = os::Descriptor::open(path, O_PATH)) files_.emplace(path, std::move(file));
    }
  }
}

bool PinnedFiles::are_missing() const {
  return std::ranges::any_of(files_, [](const auto& entry) { return !os::exists(entry.first); });
}

void PinnedFiles::restore() const {
  for (const auto& [path, file] : files_) {
    if (os::exists(path)) continue;
    const std::string place = path.substr(0, path.rfind('/'));
    if (os::make_directories(place)) ::chmod(place.c_str(), 0700);
    const std::string target = sformat("/proc/{}/fd/{}", ::getpid(), file.get());
    // A copy, so that the daemon can still be found if this process is killed.
    if (path.ends_with(".pid")) {
      os::replace_file(path, os::read_file(target).value_or(""));
    } else if (::symlink(target.c_str(), path.c_str()) != 0) {
      return;
    }
  }
}

}  // namespace gpuseat::mps
