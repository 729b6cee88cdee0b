#include "os/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "os/descriptor.h"

namespace gpuseat::os {

namespace fs = std::filesystem;

namespace {

std::string installed_path() {
  // The kernel adds this once an upgrade has replaced the file.
  constexpr std::string_view kReplaced = " (deleted)";
  const std::string path = fs::read_symlink("/proc/self/exe");
  return path.substr(0, path.size() - (path.ends_with(kReplaced) ? kReplaced.size() : 0));
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, std::size_t limit) {
  const Descriptor file = Descriptor::open(path, O_RDONLY);
  if (!file) return std::nullopt;
  if (struct stat status{};
      ::fstat(file.get(), &status) == 0 && static_cast<std::size_t>(status.st_size) > limit) {
    errno = EFBIG;
    return std::nullopt;
  }
  auto content = file.read_all(limit);
  if (content && content->size() > limit) {
    errno = EFBIG;
    return std::nullopt;
  }
  return content;
}

std::string read_user_file(const std::string& path, std::string_view kind, std::size_t limit,
                           const std::string& remedy) {
  auto content = read_file(path, limit);
  const int reason = errno;
  const std::string subject = sformat("{} {}", kind, quoted(path));
  if (!content && reason == EFBIG) {
    throw Error(sformat("the {} is larger than the limit of {} MiB", subject, limit / kMebibyte), remedy);
  }
  if (!content) throw Error(sformat("cannot read the {}: {}", subject, errno_text(reason)), remedy);
  if (content->find('\0') != std::string::npos) {
    throw Error(sformat("the {} is binary or UTF-16", subject), "save it as UTF-8 text");
  }
  return without_bom_and_cr(std::move(*content));
}

std::string read_from(const std::string& path, off_t& offset) {
  const auto status = file_status(path);
  if (!status || status->st_size < offset) offset = 0;
  std::string text(status ? std::min(static_cast<std::size_t>(status->st_size - offset), kLongestReading) : 0,
                   '\0');
  if (text.empty()) return text;
  text.resize(static_cast<std::size_t>(std::max<ssize_t>(
      ::pread(Descriptor::open(path, O_RDONLY).get(), text.data(), text.size(), offset), 0)));
  offset += static_cast<off_t>(text.size());
  return text;
}

void write_user_file(const std::string& path, std::string_view content) {
  const Descriptor file = Descriptor::open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (file && file.write_all(content)) return;
  const int reason = errno;
  throw Error(sformat("cannot write {}: {}", quoted(path), errno_text(reason)),
              "name a file in a directory that you can write to");
}

bool replace_file(const std::string& path, std::string_view content) {
  const std::string draft = sformat("{}.{}", path, ::getpid());
  const Descriptor file = Descriptor::open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (file && file.write_all(content) && ::rename(draft.c_str(), path.c_str()) == 0) return true;
  ::unlink(draft.c_str());
  return false;
}

std::optional<struct stat> file_status(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

bool device_refuses(const std::string& path) {
  // Device cgroups, v1 and v2, are consulted by access(2) as well as by open(2).
  return ::access(path.c_str(), R_OK | W_OK) != 0 && (errno == EPERM || errno == EACCES);
}

void visit_directory(const std::string& path, const std::function<void(std::string_view name)>& visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(::opendir(path.c_str()), ::closedir);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's own
  for (const dirent* entry = nullptr; directory && (entry = ::readdir(directory.get())) != nullptr;) {
    if (const std::string_view name = entry->d_name; name != "." && name != "..") visit(name);
  }
}

Strings list_directory(const std::string& path, std::string_view prefix) {
  Strings names;
  visit_directory(path, [&](std::string_view name) {
    if (name.starts_with(prefix)) names.emplace_back(name);
  });
  std::sort(names.begin(), names.end());
  return names;
}

bool make_directories(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  errno = error.value();
  return !error;
}

void remove_tree(const std::string& path) {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

std::string absolute_path(const std::string& path) {
  return path.empty() || path.starts_with('/') ? path : fs::absolute(path).string();
}

std::string real_path(const std::string& path) {
  std::error_code ignored;
  return fs::weakly_canonical(absolute_path(path), ignored);
}

std::optional<std::string> find_program(std::string_view name, std::string_view search_path) {
  for (const std::string& directory : split(search_path, ':')) {
    const std::string path = sformat("{}/{}", directory.empty() ? "." : directory, name);
    const auto status = file_status(path);
    if (status && S_ISREG(status->st_mode) && ::access(path.c_str(), X_OK) == 0) return absolute_path(path);
  }
  return std::nullopt;
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string own_executable() {
  std::string path = installed_path();
  return exists(path) ? path : sformat("/proc/{}/exe", ::getpid());
}

std::string own_prefix() {
  const std::string program = installed_path();
  const std::string directory = program.substr(0, program.rfind('/'));
  return directory.substr(0, directory.rfind('/'));
}

}  // namespace gpuseat::os
