#pragma once

#include <optional>
#include <string_view>

namespace gpuseat::sources {

/// A task's line that has passed the rules, and vouches for those that differ from it only in their numbers.
/// A generated file has millions of these, which would take a minute to examine one by one.
class LinePattern {
 public:
  /// Nothing unless the line has only plain words. It must outlive the pattern.
  static std::optional<LinePattern> of(std::string_view line);

  bool matches(std::string_view line);

 private:
  explicit LinePattern(std::string_view line) : line_(line) {}

  std::string_view line_;
  std::optional<bool> takes_any_number_;
};

}  // namespace gpuseat::sources
