#pragma once

#include <cstdint>
#include <string>

namespace gpuseat::batch {

/// Tells whether a task's input file is still what it was. Both parts are 0 for a directory, since tasks
/// write their results into those.
struct InputMark {
  std::uint64_t stamp = 0;    ///< of its size and times, which spares reading it again
  std::uint64_t content = 0;  ///< of its bytes; for a large file, of its size and its time of change

  static std::uint64_t stamp_of(const std::string& path);
  static InputMark of(const std::string& path);
  [[nodiscard]] bool fits(const std::string& path) const;
};

}  // namespace gpuseat::batch
