#include "tune/metric.h"

#include <array>
#include <cmath>
#include <regex>

#include "base/lists.h"
#include "base/statistics.h"

namespace gpuseat::tune {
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

// std::regex takes stack for every character that it passes.
constexpr std::size_t kLongestLine = 4096;

/// The cells of a line whose separator is a comma, a tab or a semicolon, with or without quotes.
Strings cells(std::string line) {
  std::erase(line, '"');
  std::replace_if(
      line.begin(), line.end(), [](char letter) { return letter == '\t' || letter == ';'; }, ',');
  return split(line, ',');
}

/// Where a line has nan, inf or Fortran's row of stars, as positions and lengths.
std::vector<std::pair<std::size_t, std::size_t>> non_numbers(const std::string& line) {
  const std::string small = lower(line);
  if (!contains(small, "nan") && !contains(small, "inf") && !contains(small, "***")) return {};
  static const std::regex word(R"([-+]?\b(nan|inf|infinity)\b|\*{3,})");
  std::vector<std::pair<std::size_t, std::size_t>> found;
  for (std::sregex_iterator match(small.begin(), small.end(), word), end; match != end; ++match)
    found.emplace_back(match->position(), match->length());
  return found;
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

struct Metric::Pattern {
  std::regex expression;

  /// The first group that took part, else the whole match.
  static const std::ssub_match& number_in(const std::smatch& match) {
    const auto group =
        std::find_if(match.begin() + 1, match.end(), [](const auto& part) { return part.matched; });
    return group == match.end() ? match[0] : *group;
  }

  /// Whether it would take this part of the line for its figure, if a number stood there.
  [[nodiscard]] bool would_take(const std::string& line, std::size_t start, std::size_t size) const {
    for (const char* number : {"1", "1.0", "1.0e+00"}) {
      const std::string mended = std::string(line).replace(start, size, number);
      for (std::sregex_iterator match(mended.begin(), mended.end(), expression), end; match != end; ++match) {
        if (number_in(*match).first == mended.begin() + start) return true;
      }
    }
    return false;
  }

  /// NaN if the line has no number in the figure's place. A pattern such as [\d.]+ cannot match nan, so the
  /// line would pass for one without a figure.
  [[nodiscard]] std::optional<double> figure(const std::string& line) const {
    std::optional<double> value;
    for (std::sregex_iterator match(line.begin(), line.end(), expression), end; match != end; ++match) {
      if (number_in(*match).length() == 0) continue;
      const double number = to_double(number_in(*match).str()).value_or(NAN);
      if (!value || !std::isfinite(number)) value = number;
    }
    for (const auto& [start, size] : non_numbers(line)) {
      if (would_take(line, start, size)) return NAN;
    }
    return value;
  }
};

Metric::Metric(const config::Setting& setting) : name_(setting.text()) {
  std::string text = name_;
  for (const Preset& preset : kPresets) {
    if (preset.name != lower(name_)) continue;
    text = preset.pattern;
    unit_ = preset.unit;
    is_preset_ = true;
    column_ = preset.column;
    above_ = preset.above;
  }
  const std::string remedy =
      R"(write one with the number in parentheses, such as 'speed: ([\d.]+)', or name a preset)";
  if (text.size() > kLongestLine) throw setting.refuse("is longer than 4096 bytes", remedy);
  try {
    pattern_ = std::make_shared<const Pattern>(Pattern{std::regex(text)});
  } catch (const std::regex_error& error) {
    throw setting.refuse(sformat("is not a regular expression ({})", error.what()), remedy);
  }
}

std::vector<double> Metric::figures_in(std::string_view text) const {
  std::vector<double> figures;
  int column = -1;
  std::string previous;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string line(text.substr(0, std::min(end, kLongestLine)));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (!column_.empty() && line.starts_with("#\""))
      column = position(cells(line.substr(1)), std::string(column_));
    auto figure = pattern_->figure(line);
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
    if (const auto figure = pattern_->figure(std::string(text.substr(start, kLongestLine))))
      return std::isfinite(*figure) ? figure : std::nullopt;
    text.remove_suffix(text.size() - (start == 0 ? 0 : start - 1));
  }
  return std::nullopt;
}

}  // namespace gpuseat::tune
