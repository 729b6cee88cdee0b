#pragma once

#include <pcre2.h>

#include <memory>

#include "base/text.h"

namespace gpuseat::catalog {

/// A regular expression as Perl has them, over bytes.
class Regex {
 public:
  /// Throws for text that is none.
  explicit Regex(const std::string& text);

  /// Of each match, the first group that took part, or else all of it. Empty ones are left out.
  [[nodiscard]] std::vector<std::string_view> captures(std::string_view line) const;

 private:
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_{nullptr, pcre2_code_free};
};

}  // namespace gpuseat::catalog
