#include "tune/metric.h"

#include <array>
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

/// From a line with a label and then a figure for each title. GROMACS's titles depend on the run.
std::optional<double> figure_under(std::string_view title, const std::string& titles,
                                   const std::string& line) {
  const int column = position(words(titles), std::string(title));
  const Strings figures = words(line);
  return column >= 0 && column + 1 < length(figures) ? to_double(figures[column + 1]) : std::nullopt;
}

}  // namespace

struct Metric::Pattern {
  std::regex expression;

  /// The first group that took part, else the whole match.
  [[nodiscard]] std::optional<double> figure(const std::string& line) const {
    std::smatch match;
    if (!std::regex_search(line, match, expression)) return std::nullopt;
    const auto group =
        std::find_if(match.begin() + 1, match.end(), [](const auto& part) { return part.matched; });
    return to_double(group == match.end() ? match.str() : group->str());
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

std::optional<double> Metric::find(std::string_view text) const {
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
      figure = to_double(row[column]);
    if (figure && *figure > 0 && std::isfinite(*figure)) figures.push_back(*figure);
  }
  if (figures.empty()) return std::nullopt;
  return median({figures.begin() + length(figures) / 2, figures.end()});
}

std::optional<double> Metric::result(std::string_view text) const {
  if (is_preset_) return find(text);
  while (!text.empty()) {
    const std::size_t start = text.find_last_of("\r\n") + 1;
    const auto figure = pattern_->figure(std::string(text.substr(start, kLongestLine)));
    if (figure && std::isfinite(*figure)) return figure;
    text.remove_suffix(text.size() - (start == 0 ? 0 : start - 1));
  }
  return std::nullopt;
}

}  // namespace gpuseat::tune
