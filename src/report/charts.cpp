#include "report/charts.h"

#include <array>
#include <cmath>

#include "base/lists.h"
#include "report/markup.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

/// Apart for the common kinds of colour blindness.
constexpr std::array kColours{"#0b62a4", "#d9730d", "#8a949e", "#159d78",
                              "#b5478f", "#56b4e9", "#7a5c00", "#222222"};
constexpr std::array kShades{"#f1f5f9", "#d3e4f3", "#9fc5e6", "#64a0d2", "#2f79b5", "#0b4a80"};
constexpr const char* kFaintText = R"(fill="#5b6670" font-size="11")";

/// 1, 2 or 5 times a power of ten, and no less than `value`.
double round_up(double value) {
  const double power = std::pow(10, std::floor(std::log10(std::max(value, 1e-3))));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= value) return factor * power;
  }
  return 10 * power;
}

struct TimeAxis {
  int left = 0;
  int width = 0;
  double seconds = 0;

  [[nodiscard]] double x(double time) const { return left + width * time / std::max(seconds, 1e-3); }

  [[nodiscard]] std::string labels(int y) const {
    const auto [unit, name] = seconds > 3 * 3600 ? std::pair(3600, "h")
                                                 : (seconds > 300 ? std::pair(60, "min") : std::pair(1, "s"));
    const double step = round_up(seconds / unit / 7);
    std::string text;
    for (int tick = 0; tick * step * unit <= seconds; ++tick) {
      text += text_at(static_cast<int>(x(tick * step * unit)), y, sformat("{:g} {}", tick * step, name),
                      sformat(R"(text-anchor="middle" {})", kFaintText));
    }
    return text;
  }
};

}  // namespace

std::optional<double> Chart::highest() const {
  std::optional<double> most;
  for (const Series& one : series) {
    for (const auto& value : one.values) most = std::max(most, value);
  }
  return most;
}

std::string line_chart(const Chart& chart) {
  constexpr int kWidth = 520;
  constexpr int kTop = 48;
  constexpr int kBottom = 168;
  const TimeAxis axis{48, kWidth - 68, chart.axis_seconds};
  const double step = round_up(std::max({chart.top, chart.highest().value_or(0) * 0.98, 1.0}) / 5);
  const int steps =
      static_cast<int>(std::ceil(std::max({chart.top, chart.highest().value_or(0) * 0.98, 1.0}) / step));
  const auto y_of = [&](double value) { return kBottom - (kBottom - kTop) * value / (step * steps); };

  std::string body = text_at(8, 16, chart.title, R"(font-weight="bold" font-size="13")");
  for (const auto& [from, seconds] :
       {std::pair(0.0, chart.idle_at_start), {chart.seconds - chart.idle_at_end, chart.idle_at_end}}) {
    const double width = axis.x(from + seconds) - axis.x(from);
    body += sformat(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="#fdf0e0"/>)", axis.x(from),
                    kTop, width, kBottom - kTop);
    if (width > 28) body += text_at(static_cast<int>(axis.x(from)) + 4, kTop + 13, "idle", kFaintText);
  }
  for (int i = 0; i <= steps; ++i) {
    const int y = static_cast<int>(y_of(i * step));
    body += sformat(R"(<path d="M{} {}.5h{}" stroke="#dfe4e8"/>)", axis.left, y, axis.width);
    body += text_at(axis.left - 6, y + 4, sformat("{:g}", i * step),
                    sformat(R"(text-anchor="end" {})", kFaintText));
  }
  int legend = 8;
  std::string lines;
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    const auto& [name, values] = chart.series[i];
    const char* colour = kColours.at(i % kColours.size());
    std::string path;
    for (int part = 0; part < length(values); ++part) {
      const auto& value = values[part];
      if (!value) continue;
      const double width = chart.seconds / length(values);
      path += part > 0 && values[part - 1] ? sformat("V{:.1f}", y_of(*value))
                                           : sformat("M{:.1f} {:.1f}", axis.x(part * width), y_of(*value));
      path += sformat("H{:.1f}", axis.x((part + 1) * width));
    }
    if (path.empty()) continue;
    // The first series matters most, and is drawn last.
    lines.insert(
        0, sformat(R"(<path d="{}" fill="none" stroke="{}" stroke-width="1.8"><title>{}</title></path>)",
                   path, colour, escaped(name)));
    if (legend + 7 * display_width(name) + 16 > kWidth) continue;
    body += sformat(R"(<path d="M{} 31h12" stroke="{}" stroke-width="3"/>)", legend, colour) +
            text_at(legend + 15, 35, name, kFaintText);
    legend += 7 * display_width(name) + 24;
  }
  return svg_document(kWidth, kBottom + 24, chart.title, body + lines + axis.labels(kBottom + 16));
}

std::string heat_map(const Chart& chart) {
  constexpr int kWidth = 1056;
  constexpr int kTop = 28;
  constexpr int kRow = 14;
  const TimeAxis axis{170, kWidth - 190, chart.axis_seconds};
  std::string body = text_at(8, 16, chart.title, R"(font-weight="bold" font-size="13")");
  for (int shade = 0; shade < length(kShades); ++shade) {
    const int x = kWidth - 370 + shade * 60;
    body += sformat(R"(<rect x="{}" y="6" width="12" height="12" fill="{}"/>)", x, kShades.at(shade)) +
            text_at(x + 16, 16, sformat("{}%", shade * 20), kFaintText);
  }
  std::array<std::string, kShades.size()> paths;
  int y = kTop;
  for (const auto& [name, values] : chart.series) {
    body += text_at(axis.left - 6, y + 11, trim(fitted(printable(name), 25)),
                    sformat(R"(text-anchor="end" {})", kFaintText));
    const auto shade_at = [&, &row = values](int part) {
      return row[part] ? std::lround(std::clamp(row[part].value_or(0), 0.0, 100.0) / 20) : -1;
    };
    const auto x_at = [&, parts = length(values)](int part) {
      return std::lround(axis.x(chart.seconds * part / parts));
    };
    for (int first = 0, end = 0; first < length(values); first = end) {
      while (end < length(values) && shade_at(end) == shade_at(first)) ++end;
      if (shade_at(first) >= 0)
        paths.at(shade_at(first)) += sformat("M{} {}H{}", x_at(first), y + kRow / 2, x_at(end));
    }
    y += kRow;
  }
  for (std::size_t shade = 0; shade < paths.size(); ++shade)
    body += sformat(R"(<path d="{}" stroke="{}" stroke-width="{}"/>)", paths.at(shade), kShades.at(shade),
                    kRow - 2);
  return svg_document(kWidth, y + 22, chart.title, body + axis.labels(y + 14));
}

}  // namespace gpuseat::report
