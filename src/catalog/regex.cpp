#include "catalog/regex.h"

#include <array>

#include "base/error.h"

namespace gpuseat::catalog {

Regex::Regex(const std::string& text) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, &error, &offset, nullptr));
  if (!code_) {
    std::array<char, 128> why{};
    pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(why.data()), why.size());
    throw Error(sformat("{} is not a regular expression ({})", quoted(text), why.data()), "mend it");
  }
  // Without it, a pattern such as (\S+) s takes the square of a long word's length.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::vector<std::string_view> Regex::captures(std::string_view line) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> found;
  for (std::size_t from = 0; from < line.size(); from = std::max(bounds[1], from + 1)) {
    const int groups = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(line.data()), line.size(), from,
                                   0, match.get(), nullptr);
    if (groups <= 0) break;
    const PCRE2_SIZE* group = groups > 1 ? bounds + 2 : bounds;
    while (group[0] == PCRE2_UNSET) group += 2;
    if (group[0] < group[1]) found.push_back(line.substr(group[0], group[1] - group[0]));
  }
  return found;
}

}  // namespace gpuseat::catalog
