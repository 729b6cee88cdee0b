#pragma once

#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"

namespace gpuseat {

/// Text with placeholders such as {T}. ${T} is left to a shell, and {{T}} stands for {T}.
class Pattern {
 public:
  struct Piece {
    std::string text;
    int field = -1;  ///< after the text
  };

  /// The field that a name stands for, or -1 for braces that are only text.
  using Lookup = std::function<int(const std::string& name)>;

  Pattern() = default;
  Pattern(std::string_view text, const Lookup& lookup);

  /// In one pass, so that braces in a value stay as they are.
  [[nodiscard]] std::string filled(const std::function<std::string(int field)>& value) const;
  [[nodiscard]] bool uses(int field) const { return std::ranges::count(pieces_, field, &Piece::field) > 0; }
  [[nodiscard]] bool varies() const { return pieces_.size() > 1; }

 private:
  std::vector<Piece> pieces_{1};
};

/// The text with these placeholders filled in. Any others stay as they are.
std::string filled_in(std::string_view text, const std::map<std::string, std::string>& values);

bool is_placeholder_name(std::string_view name);
/// Whether braces around this look like a placeholder, ours or GNU parallel's, rather than a program's own
/// text.
bool looks_like_placeholder(std::string_view name);
/// All that stands in braces in these texts.
Strings names_in_braces(const Strings& texts);

}  // namespace gpuseat
