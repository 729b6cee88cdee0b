#include "report/table.h"

#include <algorithm>
#include <cctype>
#include <clocale>
#include <cwchar>

#include "report/json.h"

namespace gpuseat::report {
namespace {

/// Takes the first letter off a text in UTF-8, and gives its width.
int take_letter(std::string_view& text) {
  std::size_t size = 1;
  while (size < text.size() && (static_cast<unsigned char>(text[size]) & 0xc0U) == 0x80) ++size;
  const char* start = text.data();
  text.remove_prefix(size);
  if (size == 1) return 1;
  // Whatever the user's own locale is.
  static const locale_t utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t before = ::uselocale(utf8);
  wchar_t letter = L'?';
  std::mbstate_t state{};
  static_cast<void>(std::mbrtowc(&letter, start, size, &state));  // NOLINT(concurrency-mt-unsafe)
  const int width = ::wcwidth(letter);
  ::uselocale(before);
  return width < 0 ? 1 : width;
}

}  // namespace

std::string aligned(const std::vector<Strings>& rows) {
  Strings lines(rows.size());
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    const auto filled = [&](const Strings& row) { return !row[column].empty(); };
    if (std::none_of(rows.begin() + 1, rows.end(), filled)) continue;
    Strings cells;
    int width = 0;
    for (const Strings& row : rows)
      width = std::max(width, display_width(cells.emplace_back(filled(row) ? printable(row[column]) : "-")));
    for (std::size_t row = 0; row < rows.size(); ++row) lines[row] += fitted(cells[row], width + 2);
  }
  std::string text;
  for (const std::string& line : lines) text += sformat("{}\n", trim(line));
  return text;
}

std::string printable(std::string_view text) {
  const auto plain = [](unsigned char letter) { return letter >= ' ' && letter <= '~'; };
  if (std::all_of(text.begin(), text.end(), plain)) return std::string(text);
  std::string result = Json::parse(dump(text)).get<std::string>();
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  // U+0080 to U+009F are control characters too.
  for (std::size_t at = 0; (at = result.find('\xc2', at)) != std::string::npos; ++at) {
    if (static_cast<unsigned char>(result[at + 1]) < 0xa0) result.replace(at, 2, "?");
  }
  return result;
}

int display_width(std::string_view text) {
  int width = 0;
  while (!text.empty()) width += take_letter(text);
  return width;
}

std::string fitted(std::string_view text, int width) {
  std::size_t end = 0;
  for (std::string_view rest = text; !rest.empty(); end = text.size() - rest.size()) {
    const int needed = take_letter(rest);
    if (needed > width) break;
    width -= needed;
  }
  return std::string(text.substr(0, end)) + std::string(std::max(width, 0), ' ');
}

Strings wrapped(const Strings& pieces, std::string_view separator, int width) {
  Strings lines;
  for (const std::string& piece : pieces) {
    if (lines.empty() ||
        display_width(lines.back()) + display_width(separator) + display_width(piece) > width) {
      lines.push_back(piece);
    } else {
      lines.back() += std::string(separator) + piece;
    }
  }
  return lines;
}

std::string paragraph(std::string_view text, std::string_view indent, int width) {
  std::string result;
  for (const std::string& line : wrapped(words(printable(text)), " ", width - display_width(indent)))
    result += sformat("{}{}\n", indent, line);
  return result;
}

}  // namespace gpuseat::report
