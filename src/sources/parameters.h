#pragma once

#include "base/lists.h"
#include "base/warning.h"
#include "config/settings.h"

/// The values that a campaign's command is run with.
namespace gpuseat::sources {

/// Rows of values. A campaign has a task for each way to take one row from each of its axes.
struct Axis {
  enum Kind { kInputs, kTable, kGrid };

  Kind kind = kGrid;
  Strings names = {};
  Strings cells = {};       ///< row after row
  std::string source = {};  ///< for messages
  Ints row_numbers = {};    ///< of a table, as a spreadsheet counts them
  Warnings warnings = {};

  [[nodiscard]] int rows() const { return length(cells) / length(names); }
  [[nodiscard]] const std::string& cell(int row, int column) const {
    return cells[static_cast<std::size_t>(row) * names.size() + column];
  }
};

/// From "T=300,310", "seed=1..8" or "x=0..1..0.25".
Axis parse_grid(const std::string& text);

/// From a table as spreadsheets save it. Its header is the first row that has most of the `wanted` names, and
/// every row must have a value for those.
Axis parse_table(std::string_view text, const std::string& source, const Strings& wanted);
Axis read_table(const std::string& path, const Strings& wanted);

/// The files that the patterns match, each pattern's in order. Throws if one matches nothing.
Strings matching_files(const Strings& patterns);

}  // namespace gpuseat::sources
