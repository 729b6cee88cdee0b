#include "sources/line_pattern.h"

#include "sources/list_rules.h"

namespace gpuseat::sources {
namespace {

bool is_numeral(char letter) { return letter >= '0' && letter <= '9'; }

std::size_t after_number(std::string_view text, std::size_t at) {
  while (at < text.size() && is_numeral(text[at])) ++at;
  return at;
}

/// Some words are allowed with one number alone, as is a GPU mask of -1.
bool stays_with_other_numbers(std::string_view line) {
  std::string other;
  for (const char letter : line) other += is_numeral(letter) ? "23" : std::string(1, letter);
  const Strings all = words(other);
  try {
    check_stays_in_seat({}, std::vector<std::string_view>(all.begin(), all.end()));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::optional<LinePattern> LinePattern::of(std::string_view line) {
  const bool is_plain = std::ranges::all_of(line, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view(" _./:,+@%=->").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  // A launcher's numbers are the task's needs.
  if (!is_plain || contains(line.substr(0, line.find(' ')), "=") || contains(line, "mpi"))
    return std::nullopt;
  return LinePattern(line);
}

bool LinePattern::matches(std::string_view line) {
  const std::size_t program = std::min(line_.find(' '), line_.size());
  std::size_t mine = 0;
  std::size_t its = 0;
  while (mine < line_.size() && its < line.size()) {
    if (mine > program && is_numeral(line_[mine]) && is_numeral(line[its])) {
      mine = after_number(line_, mine);
      its = after_number(line, its);
    } else if (line_[mine++] != line[its++]) {
      return false;
    }
  }
  if (mine < line_.size() || its < line.size()) return false;
  if (!takes_any_number_) takes_any_number_ = stays_with_other_numbers(line_);
  return *takes_any_number_;
}

}  // namespace gpuseat::sources
