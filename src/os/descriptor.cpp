#include "os/descriptor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include <sys/stat.h>
#include "base/error.h"

namespace gpuseat::os {
namespace {

/// Appends what one read gives; returns read's result.
ssize_t read_more(int descriptor, std::string& data) {
  std::array<char, 16384> buffer;  // NOLINT(*-member-init): filled by read
  const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor, buffer.data(), buffer.size()));
  if (got > 0) data.append(buffer.data(), static_cast<std::size_t>(got));
  return got;
}

Error out_of_descriptors() {
  return {"cannot open a descriptor: " + errno_text(errno), "raise the limit with `ulimit -n`"};
}

}  // namespace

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

Descriptor memory_file(std::string_view content) {
  Descriptor file(::memfd_create("gpuseat", MFD_CLOEXEC));
  if (!file || !file.write_all(content)) throw out_of_descriptors();
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

}  // namespace gpuseat::os
