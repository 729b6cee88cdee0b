#include "os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "os/files.h"

namespace gpuseat::os {
namespace {

/// Appends what one read gives; returns read's result.
ssize_t read_more(int descriptor, std::string& data) {
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): filled by read
  const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor, buffer.data(), buffer.size()));
  if (got > 0) data.append(buffer.data(), static_cast<std::size_t>(got));
  return got;
}

}  // namespace

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

int Deadline::left_ms() const {
  const auto left = std::chrono::ceil<Milliseconds>(end_ - Clock::now()).count();
  return static_cast<int>(std::clamp<Milliseconds::rep>(left, 0, INT_MAX));
}

bool Backoff::wait(const Deadline& deadline) {
  if (deadline.passed()) return false;
  ::usleep(static_cast<useconds_t>(pause_.count()));
  pause_ = std::min(pause_ * 3 / 2, std::chrono::microseconds(20000));
  return true;
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    close();
    number_ = std::exchange(other.number_, -1);
  }
  return *this;
}

Descriptor Descriptor::open(const std::string& path, int flags, unsigned mode) {
  return Descriptor(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
}

void Descriptor::close() {
  const int reason = errno;  // callers report the failure that made them let go
  if (number_ >= 0) ::close(std::exchange(number_, -1));
  errno = reason;
}

bool Descriptor::write_all(std::string_view data) const {
  while (!data.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(::write(number_, data.data(), data.size()));
    if (written < 0) return false;
    data.remove_prefix(static_cast<std::size_t>(written));
  }
  return true;
}

std::optional<std::string> Descriptor::read_all(std::size_t limit) const {
  std::string data;
  // Growing by doubling would need twice a large file's size.
  if (struct stat status{}; ::fstat(number_, &status) == 0)
    data.reserve(std::min(static_cast<std::size_t>(status.st_size), limit));
  while (data.size() <= limit) {
    const ssize_t got = read_more(number_, data);
    if (got < 0) return std::nullopt;
    if (got == 0) break;
  }
  return data;
}

std::optional<std::string> Descriptor::read_until_closed(const Deadline& deadline) const {
  std::string data;
  while (wait_readable(deadline)) {
    if (read_more(number_, data) <= 0) return data;
  }
  return std::nullopt;
}

bool Descriptor::wait_readable(const Deadline& deadline) const {
  pollfd watch{number_, POLLIN, 0};
  return TEMP_FAILURE_RETRY(::poll(&watch, 1, deadline.left_ms())) > 0;
}

bool Descriptor::lock(const Deadline& deadline, Sharing sharing) const {
  // A blocking flock has no time limit, and a holder may be suspended.
  Backoff backoff;
  while (::flock(number_, (sharing == Sharing::kAlone ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK || !backoff.wait(deadline)) return false;
  }
  return true;
}

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw out_of_descriptors();
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::pair<Descriptor, Descriptor> make_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) throw out_of_descriptors();
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Error out_of_descriptors() {
  return {"cannot open a descriptor: " + errno_text(errno), remedy_for_open("try again")};
}

std::string remedy_for_open(std::string otherwise) {
  if (errno != EMFILE && errno != ENFILE) return otherwise;
  return "raise the limit on open files with `ulimit -n`";
}

void cover_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_PATH | O_CLOEXEC);
  }
}

std::optional<std::size_t> write_stream(int stream, std::string_view data, Milliseconds patience,
                                        const std::function<bool()>& give_up) {
  std::size_t written = 0;
  while (written < data.size()) {
    // O_NONBLOCK would change the stream for the others too. A pipe that polls as ready takes PIPE_BUF at
    // once.
    pollfd ready{stream, POLLOUT, 0};
    if (::poll(&ready, 1, static_cast<int>(patience.count())) <= 0) {
      if (give_up()) break;
      continue;
    }
    const ssize_t more =
        ::write(stream, &data[written], std::min<std::size_t>(data.size() - written, PIPE_BUF));
    if (more < 0 && errno != EINTR && errno != EAGAIN) return std::nullopt;
    written += std::max<ssize_t>(more, 0);
  }
  return written;
}

DescriptorLimit::DescriptorLimit() {
  ::getrlimit(RLIMIT_NOFILE, &before_);
  const rlimit raised{std::max(before_.rlim_cur, std::min<rlim_t>(before_.rlim_max, 65536)),
                      before_.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
}

int DescriptorLimit::left() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX) - list_directory("/proc/self/fd").size());
}

Descriptor memory_file(std::string_view content) {
  Descriptor file(::memfd_create("gpuseat", MFD_CLOEXEC));
  if (!file || !file.write_all(content)) throw out_of_descriptors();
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace gpuseat::os
