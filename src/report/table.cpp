#include "report/table.h"

#include <algorithm>
#include <cctype>

namespace gpuseat::report {

std::string aligned(const std::vector<Strings>& rows) {
  Strings lines(rows.size());
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    std::size_t width = 0;
    for (std::size_t row = 1; row < rows.size(); ++row) width = std::max(width, rows[row][column].size());
    if (width == 0) continue;
    width = std::max(width, rows.front()[column].size());
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const std::string cell = rows[row][column].empty() ? "-" : printable(rows[row][column]);
      lines[row] += cell + std::string(width - cell.size() + 2, ' ');
    }
  }
  std::string text;
  for (const std::string& line : lines) text += sformat("{}\n", trim(line));
  return text;
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(
      result.begin(), result.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return result;
}

}  // namespace gpuseat::report
