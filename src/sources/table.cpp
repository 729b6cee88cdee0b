// A table of parameters, from the text that a spreadsheet saves.
#include <csv.h>

#include <climits>

#include "os/files.h"
#include "sources/parameters.h"

namespace gpuseat::sources {
namespace {

constexpr std::size_t kLargestTable = 256 * os::kMebibyte;
/// The header is looked for in so much of the text.
constexpr std::size_t kTableTop = 256 * 1024;

using Row = std::vector<std::optional<std::string>>;  // a cell that is empty and has no quotes is absent

/// Calls `take` for each row, blank ones too. False if the text ends inside quotes.
bool for_each_row(std::string_view text, char separator, const std::function<void(Row&)>& take) {
  struct Rows {
    std::vector<Row> whole;
    Row current;
  } rows;
  const auto on_cell = [](void* cell, std::size_t size, void* to) {
    auto& added = static_cast<Rows*>(to)->current.emplace_back();
    if (cell != nullptr) added.emplace(static_cast<const char*>(cell), size);
  };
  const auto on_row = [](int /*terminator*/, void* to) {
    static_cast<Rows*>(to)->whole.push_back(std::exchange(static_cast<Rows*>(to)->current, {}));
  };
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL | CSV_EMPTY_IS_NULL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  // No exception may pass through the library, so rows are handed on between its calls.
  const auto hand_on = [&] {
    for (Row& row : std::exchange(rows.whole, {})) take(row);
  };
  for (std::size_t at = 0; at < text.size(); at += kTableTop) {
    const std::string_view piece = text.substr(at, kTableTop);
    csv_parse(&parser, piece.data(), piece.size(), on_cell, on_row, &rows);
    hand_on();
  }
  csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_EMPTY_IS_NULL);
  const bool closed = csv_fini(&parser, on_cell, on_row, &rows) == 0;
  hand_on();
  return closed;
}

bool is_filled(const std::optional<std::string>& cell) { return cell && !cell->empty(); }

bool is_wanted(const Strings& wanted, const std::string& name) {
  return std::ranges::any_of(wanted, [&](const std::string& one) { return lower(one) == lower(name); });
}

struct Header {
  char separator = ',';
  int row = 0;
  Strings names = {};
  /// The wanted names that it has; then whether it is more than a title, how early it is, and all its names.
  std::tuple<std::ptrdiff_t, bool, int, std::ptrdiff_t> merit = {0, false, INT_MIN, 0};
};

std::ptrdiff_t count_wanted(const Row& row, const Strings& wanted) {
  Strings names;
  for (const auto& cell : row) names.emplace_back(trim(cell.value_or("")));
  return std::ranges::count_if(wanted, [&](const std::string& name) { return is_wanted(names, name); });
}

bool is_comment(const Row& row) { return !row.empty() && row.front().value_or("").starts_with("# "); }

Header find_header(std::string_view text, const Strings& wanted) {
  Header best;
  for (const char separator : {',', ';', '\t'}) {
    int number = 0;
    for_each_row(text.substr(0, kTableTop), separator, [&](const Row& row) {
      const auto filled = std::ranges::count_if(row, is_filled);
      if (++number > 100 || filled == 0) return;
      const auto found = count_wanted(row, wanted);
      const std::tuple merit(found, found > 0 || (filled > 1 && !is_comment(row)), -number, filled);
      if (merit <= best.merit) return;
      best = {separator, number, {}, merit};
      for (const auto& cell : row) best.names.emplace_back(trim(cell.value_or("")));
    });
  }
  return best;
}

/// The library reads on to the next quote at a cell's end, and takes all between for a part of that cell.
void refuse_text_after_quotes(std::string_view text, char separator, const std::string& source) {
  const std::string ends{separator, '\r', '\n'};
  const std::string_view blanks = separator == '\t' ? " " : " \t";
  for (std::size_t at = 0; (at = text.find_first_not_of(blanks, at)) < text.size(); ++at) {
    const std::size_t start = at;
    while (at < text.size() && text[at] == '"') at = std::min(text.find('"', at + 1), text.size()) + 1;
    const std::size_t end = std::min(text.find_first_of(ends, at), text.size());
    if (at > start && at < end && !trim(text.substr(at, end - at)).empty()) {
      throw Error(sformat("line {} of {} has text after a closing quote, in {}",
                          std::count(text.begin(), text.begin() + start, '\n') + 1, source,
                          quoted(text.substr(start, end - start))),
                  R"(put quotes around the whole cell and double those inside it, as in """best"" so far")");
    }
    at = end;
  }
}

bool has_decimal_comma(const std::string& value) {
  return std::ranges::count(value, ',') == 1 && to_double(replaced(value, ",", "."));
}

class TableReader {
 public:
  TableReader(Header header, const std::string& source, const Strings& wanted)
      : header_(std::move(header)), wanted_(wanted), table_{Axis::kTable, {}, {}, source} {
    for (const std::string& name : header_.names) {
      if (!name.empty() && holds(table_.names, name))
        throw Error(sformat("{} has two columns named {}", source, quoted(name)), "rename one");
      if (!name.empty()) table_.names.push_back(name);
      needed_.push_back(is_wanted(wanted, name));
    }
  }

  void take(Row& row) {
    ++number_;
    for (const auto& cell : row) check_line_breaks(cell.value_or(""));
    if (number_ < header_.row) return check_title(row);
    if (number_ == header_.row || is_no_task(row)) return;
    if (row.size() > needed_.size() && std::any_of(row.begin() + length(needed_), row.end(), is_filled)) {
      throw Error(sformat("{} has more cells than the header in row {}", here(), header_.row),
                  "put quotes around a value that has the separator in it");
    }
    row.resize(needed_.size());
    if (const std::string first = lower(row.front().value_or("")); first == "total" || first == "sum") {
      table_.warnings.push_back({"total-row", here() + " looks like a sum of the others, and becomes a task",
                                 "remove it, unless it is one"});
    }
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (needed_[column]) check(header_.names[column], row[column]);
      if (!header_.names[column].empty()) table_.cells.push_back(std::move(row[column]).value_or(""));
    }
    table_.row_numbers.push_back(number_);
  }

  [[nodiscard]] std::string here() const { return sformat("row {} of {}", number_, table_.source); }
  Axis& table() { return table_; }

 private:
  [[nodiscard]] bool has_one_column() const { return table_.names.size() == 1; }

  /// A stray quote and a later one make one cell of several rows.
  void check_line_breaks(std::string_view cell) const {
    if (cell.find_first_of("\r\n") == std::string_view::npos ||
        std::ranges::count(cell, header_.separator) + 1 < length(table_.names))
      return;
    throw Error(
        sformat("{} has a cell of several lines, which may as well be rows: {}", here(), quoted(cell)),
        "close its quote on the same line, or take the line break out");
  }

  void check_title(const Row& row) const {
    const auto filled = std::ranges::count_if(row, is_filled);
    if (filled < 2 || is_comment(row) || (filled < length(table_.names) && count_wanted(row, wanted_) == 0))
      return;
    throw Error(sformat("{} may be the header or a task, but row {} names the command's columns", here(),
                        header_.row),
                "remove the rows above the header, or check the names in braces");
  }

  /// A blank row, a comment, or the header again, as in tables that were joined.
  [[nodiscard]] bool is_no_task(const Row& row) const {
    const auto filled = std::ranges::count_if(row, is_filled);
    if (filled == 0) return !has_one_column() || row.size() != 1 || !row.front();
    const bool is_header =
        std::ranges::equal(row, header_.names, {}, [](const auto& cell) { return cell.value_or(""); });
    if (!is_header && !is_comment(row)) return false;
    if (!has_one_column() && (is_header || filled == 1)) return true;
    throw Error(sformat("{} may be a task or {}", here(), is_header ? "the header again" : "a comment"),
                "remove it, or if it is a task, put a column with the rows' numbers first");
  }

  void check(const std::string& name, const std::optional<std::string>& value) {
    if (!value) {
      throw Error(sformat("{} has no value for {}", here(), quoted(name)),
                  "fill it in or remove the row; \"\" in the file is an empty argument");
    }
    if (!table_.warnings.empty() || !has_decimal_comma(*value)) return;
    table_.warnings.push_back(
        {"decimal-comma",
         sformat("{} has {}, and the program gets it with its comma", here(), quoted(*value)),
         "if it is a number, save the table with decimal points and no thousands separators"});
  }

  Header header_;
  const Strings& wanted_;
  Axis table_;
  std::vector<bool> needed_;
  int number_ = 0;
};

}  // namespace

Axis parse_table(std::string_view text, const std::string& source, const Strings& wanted) {
  const Header header = find_header(text, wanted);
  refuse_text_after_quotes(text, header.separator, source);
  TableReader reader(header, source, wanted);
  if (!for_each_row(text, header.separator, [&](Row& row) { reader.take(row); }))
    throw Error(sformat("a quote that opens after {} is never closed", reader.here()), "close it");
  if (reader.table().cells.empty())
    throw Error(sformat("{} has no rows below a header", source),
                "name the columns in its first row, and add a row for each task");
  return std::move(reader.table());
}

Axis read_table(const std::string& path, const Strings& wanted) {
  return parse_table(os::read_user_file(path, "table", kLargestTable, "name a table that is saved as CSV"),
                     quoted(path), wanted);
}

}  // namespace gpuseat::sources
