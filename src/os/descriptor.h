#pragma once

#include <sys/resource.h>

#include <chrono>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace gpuseat::os {

using Milliseconds = std::chrono::milliseconds;

/// A moment after which a wait gives up.
class Deadline {
 public:
  explicit Deadline(Milliseconds from_now) : end_(Clock::now() + from_now) {}
  static Deadline after(double seconds) {
    return Deadline(Milliseconds(std::llround(std::ceil(std::min(seconds, 1e9) * 1000))));
  }
  static Deadline never() { return after(HUGE_VAL); }

  [[nodiscard]] bool passed() const { return Clock::now() >= end_; }
  /// The time left, as poll() takes it.
  [[nodiscard]] int left_ms() const;

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point end_;
};

/// In seconds since 1970.
double wall_time();

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Paces the retries of something that offers no event to wait for: 0.1 ms at first, 20 ms at most.
class Backoff {
 public:
  /// Waits a little; false once the deadline has passed.
  bool wait(const Deadline& deadline);

 private:
  std::chrono::microseconds pause_{100};
};

enum class Sharing { kAlone, kShared };

/// An open file descriptor, closed with its owner.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(); }

  /// open(2), never inherited by a program. On failure the result is false and errno says why.
  static Descriptor open(const std::string& path, int flags, unsigned mode = 0600);

  [[nodiscard]] int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  void close();

  [[nodiscard]] bool write_all(std::string_view data) const;
  /// Reads to the end, or until more than `limit` bytes have come. Nothing on an error.
  [[nodiscard]] std::optional<std::string> read_all(std::size_t limit) const;
  /// Reads a pipe or socket until its writers have gone. Nothing if the deadline comes first.
  [[nodiscard]] std::optional<std::string> read_until_closed(const Deadline& deadline) const;
  [[nodiscard]] bool wait_readable(const Deadline& deadline) const;
  /// An flock, held until this descriptor closes.
  [[nodiscard]] bool lock(const Deadline& deadline, Sharing sharing = Sharing::kAlone) const;

 private:
  int number_ = -1;
};

struct Pipe {
  Descriptor read_end;
  Descriptor write_end;
};
Pipe make_pipe();
/// The two ends of a stream, whose writers can be spared SIGPIPE.
std::pair<Descriptor, Descriptor> make_socket_pair();

/// For a call that has just failed to make a descriptor.
Error out_of_descriptors();
/// What to do about a file that could not be opened: `otherwise`, unless errno blames the descriptor limit.
std::string remedy_for_open(std::string otherwise);

/// Keeps our own files from taking the number of a standard stream that is closed. A program still finds it
/// closed.
void cover_closed_streams();

/// Writes to a stream that others share, and whose reader may stall. Whenever that takes nothing for
/// `patience`, it stops if `give_up` says so. Returns how much was written, or nothing on an error.
std::optional<std::size_t> write_stream(int stream, std::string_view data, Milliseconds patience,
                                        const std::function<bool()>& give_up);

/// Raises this process's limit on descriptors as far as it may.
class DescriptorLimit {
 public:
  DescriptorLimit();

  /// In a child: the limit from before, since select() fails on large numbers.
  void restore() const { ::setrlimit(RLIMIT_NOFILE, &before_); }
  /// How many more could be opened now.
  static int left();

 private:
  rlimit before_{};
};

/// A file in memory: a child can write to it without ever blocking, and its heirs cannot hold up a reader.
Descriptor memory_file(std::string_view content = "");

}  // namespace gpuseat::os
