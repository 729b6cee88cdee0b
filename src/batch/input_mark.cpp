#include "batch/input_mark.h"

#include "os/files.h"

namespace gpuseat::batch {
namespace {

/// Reading it holds the batch up.
constexpr std::size_t kLargestRead = 64 * os::kMebibyte;

std::uint64_t content_of(const std::string& path) {
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return 0;
  return stable_hash(static_cast<std::size_t>(status->st_size) > kLargestRead
                         ? sformat("{} {}", status->st_size, status->st_mtim.tv_sec)
                         : os::read_file(path, kLargestRead).value_or(""));
}

}  // namespace

std::uint64_t InputMark::stamp_of(const std::string& path) {
  const auto status = os::file_status(path);
  if (!status || !S_ISREG(status->st_mode)) return 0;
  return stable_hash(sformat("{} {}.{} {}.{}", status->st_size, status->st_mtim.tv_sec,
                             status->st_mtim.tv_nsec, status->st_ctim.tv_sec, status->st_ctim.tv_nsec));
}

InputMark InputMark::of(const std::string& path) { return {stamp_of(path), content_of(path)}; }

bool InputMark::fits(const std::string& path) const {
  return stamp == stamp_of(path) || content == content_of(path);
}

}  // namespace gpuseat::batch
