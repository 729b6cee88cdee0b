#include "catalog/metrics.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "base/lists.h"
#include "base/statistics.h"
#include "catalog/regex.h"

namespace gpuseat::catalog {
namespace {

struct Preset {
  std::string_view name;
  std::string_view unit;
  std::string_view pattern;
  std::string_view column = {};  ///< of a table whose heading begins with #"
  std::string_view above = {};   ///< the title, in the line above, of the figure among several
};

constexpr auto kPresets = std::to_array<Preset>({
    {"openmm", "ns/day", R"(ns_per_day\W+([\d.e+]+)|\b(\d[\d.e+]*) ns/day)", "Speed (ns/day)"},
    {"gromacs", "ns/day", R"(^Performance:\s+([\d.]+))", {}, "(ns/day)"},
    {"amber", "ns/day", R"(ns/day =\s*([\d.]+))"},
    {"lammps", "timesteps/s", R"(^Performance:.* ([\d.e+]+) timesteps/s)"},
});

/// Where a line has nan, inf or Fortran's row of stars.
std::vector<std::string_view> non_numbers(std::string_view line) {
  static const Regex word(R"((?i)[-+]?\b(?:nan|inf|infinity)\b|\*{3,})");
  return word.captures(line);
}

/// NaN if the line has no number in the figure's place. A pattern such as [\d.]+ cannot match nan, so the
/// line is tried again with numbers there.
std::optional<double> figure_in(std::string_view line, const Regex& regex) {
  std::optional<double> value;
  for (const std::string_view found : regex.captures(line)) {
    const double number = to_double(found).value_or(NAN);
    if (!value || !std::isfinite(number)) value = number;
  }
  const std::vector<std::string_view> holes = non_numbers(line);
  if (holes.empty()) return value;
  for (const char* number : {"1", "1.0", "1.0e+00"}) {
    std::string mended;
    std::vector<std::size_t> starts;
    const char* rest = line.begin();
    for (const std::string_view hole : holes) {
      starts.push_back(mended.append(rest, hole.begin()).size());
      mended += number;
      rest = hole.end();
    }
    for (const std::string_view found : regex.captures(mended.append(rest, line.end()))) {
      if (std::ranges::binary_search(starts, static_cast<std::size_t>(found.data() - mended.data())))
        return NAN;
    }
  }
  return value;
}

/// The cells of a line whose separator is a comma, a tab or a semicolon, with or without quotes.
Strings cells(std::string line) {
  std::erase(line, '"');
  std::replace_if(
      line.begin(), line.end(), [](char letter) { return letter == '\t' || letter == ';'; }, ',');
  return split(line, ',');
}

std::optional<double> number_in_cell(const std::string& cell) {
  return non_numbers(cell).empty() ? to_double(cell) : NAN;
}

/// From a line with a label and then a figure for each title. GROMACS's titles depend on the run.
std::optional<double> figure_under(std::string_view title, const std::string& titles,
                                   const std::string& line) {
  const int column = position(words(titles), std::string(title));
  const Strings figures = words(line);
  return column >= 0 && column + 1 < length(figures) ? number_in_cell(figures[column + 1]) : std::nullopt;
}

}  // namespace

Metric::Metric(std::string name) : name_(std::move(name)) {
  std::string text = name_;
  for (const Preset& preset : kPresets) {
    if (preset.name != lower(name_)) continue;
    text = preset.pattern;
    unit_ = preset.unit;
    is_preset_ = true;
    column_ = preset.column;
    above_ = preset.above;
  }
  try {
    regex_ = std::make_shared<const Regex>(text);
  } catch (const Error& error) {
    throw Error(sformat("--metric {}", error.cause()),
                R"(write one with the number in parentheses, such as 'speed: ([\d.]+)', or name a preset)");
  }
}

std::vector<double> Metric::figures_in(std::string_view text) const {
  std::vector<double> figures;
  int column = -1;
  std::string previous;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string line(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (!column_.empty() && line.starts_with("#\""))
      column = position(cells(line.substr(1)), std::string(column_));
    auto figure = figure_in(line, *regex_);
    if (figure && !above_.empty() && previous.ends_with(')')) figure = figure_under(above_, previous, line);
    previous = trim(line);
    if (const Strings row = column >= 0 ? cells(line) : Strings();
        !figure && column >= 0 && column < length(row))
      figure = number_in_cell(row[column]);
    if (figure) figures.push_back(*figure);
  }
  return figures;
}

bool Metric::ends_badly(std::string_view text) const {
  const std::vector<double> figures = figures_in(text);
  return !figures.empty() && !std::isfinite(figures.back());
}

std::optional<double> Metric::find(std::string_view text) const {
  std::vector<double> figures = figures_in(text);
  if (!figures.empty() && !std::isfinite(figures.back())) return std::nullopt;
  std::erase_if(figures, [](double figure) { return figure <= 0 || !std::isfinite(figure); });
  if (figures.empty()) return std::nullopt;
  return median({figures.begin() + length(figures) / 2, figures.end()});
}

std::optional<double> Metric::result(std::string_view text) const {
  if (is_preset_) return find(text);
  while (!text.empty()) {
    const std::size_t start = text.find_last_of("\r\n") + 1;
    if (const auto figure = figure_in(text.substr(start), *regex_))
      return std::isfinite(*figure) ? figure : std::nullopt;
    text.remove_suffix(text.size() - (start == 0 ? 0 : start - 1));
  }
  return std::nullopt;
}

}  // namespace gpuseat::catalog
