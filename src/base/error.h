#pragma once

#include <algorithm>
#include <stdexcept>
#include <string>

namespace gpuseat {

inline constexpr int kStatusFailure = 125;
inline constexpr int kStatusNotExecutable = 126;
inline constexpr int kStatusNotFound = 127;

/// A failure for the user to read: what went wrong, then what to do about it.
class Error : public std::runtime_error {
 public:
  Error(const std::string& cause, const std::string& remedy, int status = kStatusFailure)
      : std::runtime_error(cause + "; " + remedy), status_(status), cause_size_(cause.size()) {}

  /// The what() of an Error that was thrown in another process.
  static Error relayed(const std::string& message, int status = kStatusFailure) { return {status, message}; }

  [[nodiscard]] int status() const { return status_; }
  [[nodiscard]] std::string cause() const { return {what(), cause_size_}; }
  [[nodiscard]] std::string remedy() const {
    const std::string whole = what();
    return whole.substr(std::min(cause_size_ + 2, whole.size()));
  }

 private:
  Error(int status, const std::string& message)
      : std::runtime_error(message),
        status_(status),
        cause_size_(std::min(message.find("; "), message.size())) {}

  int status_;
  std::size_t cause_size_;
};

/// The C library's words for an errno value.
std::string errno_text(int code);

}  // namespace gpuseat
