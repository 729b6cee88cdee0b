#include "report/table.h"

#include <algorithm>
#include <cctype>

#include "report/json.h"

namespace gpuseat::report {
namespace {

bool continues_letter(unsigned char byte) { return (byte & 0xc0U) == 0x80; }

}  // namespace

std::string aligned(const std::vector<Strings>& rows) {
  Strings lines(rows.size());
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    const auto filled = [&](const Strings& row) { return !row[column].empty(); };
    if (std::none_of(rows.begin() + 1, rows.end(), filled)) continue;
    Strings cells;
    int width = 0;
    for (const Strings& row : rows)
      width = std::max(width, letters(cells.emplace_back(filled(row) ? printable(row[column]) : "-")));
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

int letters(std::string_view text) {
  return static_cast<int>(std::count_if(text.begin(), text.end(), std::not_fn(continues_letter)));
}

std::string fitted(std::string_view text, int width) {
  std::size_t end = 0;
  for (; end < text.size(); ++end) {
    if (!continues_letter(text[end]) && width-- <= 0) break;
  }
  return std::string(text.substr(0, end)) + std::string(std::max(width, 0), ' ');
}

Strings wrapped(const Strings& pieces, std::string_view separator, int width) {
  Strings lines;
  for (const std::string& piece : pieces) {
    if (lines.empty() || letters(lines.back()) + letters(separator) + letters(piece) > width) {
      lines.push_back(piece);
    } else {
      lines.back() += std::string(separator) + piece;
    }
  }
  return lines;
}

std::string paragraph(std::string_view text, std::string_view indent, int width) {
  std::string result;
  for (const std::string& line : wrapped(words(printable(text)), " ", width - letters(indent)))
    result += sformat("{}{}\n", indent, line);
  return result;
}

}  // namespace gpuseat::report
