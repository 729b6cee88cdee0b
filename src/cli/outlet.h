#pragma once

#include <string>

namespace gpuseat::cli {

/// Standard output or error, for a command that has tasks to look after while its reader stalls.
class Outlet {
 public:
  explicit Outlet(int stream) : stream_(stream) {}

  void add(std::string_view text) { pending_ += text; }
  [[nodiscard]] bool is_empty() const { return pending_.empty(); }
  /// Writes what the reader takes within about `patience_ms`. False, with errno set, if it has gone.
  bool write_some(int patience_ms);
  /// Writes the rest. A reader that stalls is waited for, unless `hurry` or a signal asks this process to
  /// end.
  bool write_rest(bool hurry);

 private:
  int stream_;
  std::string pending_;
  bool abandoned_ = false;
};

}  // namespace gpuseat::cli
