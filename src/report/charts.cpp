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

struct FateStyle {
  const char* name;
  const char* colour;
  const char* mark;  ///< so that colour alone says nothing
};

constexpr std::array<FateStyle, monitor::kFates> kFateStyles{{{"done", "#8dbbe3", ""},
                                                              {"stopped", "#b4bcc4", "S"},
                                                              {"to be tried again", "#f5c04a", "R"},
                                                              {"timed out", "#d69ac4", "T"},
                                                              {"failed", "#f0705a", "×"}}};

/// What is done is thinner than the rest, which also has a mark.
std::string task_box(monitor::Fate fate, double x, double width, int y, int height) {
  const FateStyle& style = kFateStyles.at(static_cast<std::size_t>(fate));
  const int margin = fate == monitor::Fate::kDone ? 2 : 0;
  width = std::max(width - 0.5, margin > 0 ? 0.7 : 3.0);
  const std::string box = sformat(R"(<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" fill="{}"/>)", x,
                                  y + margin, width, height - 2 * margin, style.colour);
  return margin > 0 ? box
                    : box + sformat(R"(<text x="{:.1f}" y="{}">{}</text>)", x + width / 2, y + height / 2 + 4,
                                    style.mark);
}

std::string bar_title(const monitor::Bar& bar) {
  const monitor::TaskSpan& task = bar.shown;
  const std::string joined = bar.attempts == 1 ? ""
                                               : sformat("{} attempts, {} done. One of them:\n", bar.attempts,
                                                         bar.attempts - bar.undone);
  const std::string how =
      sformat("task {}: {} after {}{}{}", task.id, task.outcome, duration_text(task.end - task.start),
              task.reason.empty() ? "" : ", ", task.reason);
  return sformat("<title>{}{}\n{}</title>", joined, escaped(how), escaped(task.command));
}

std::string lane_bars(const monitor::TaskLanes::Lane& lane, const TimeAxis& axis, int y, int height) {
  std::string below;
  std::string above;
  for (const monitor::Bar& bar : lane) {
    const double x = axis.x(bar.start);
    const double width = axis.x(bar.end) - x;
    // A few failures among many attempts must be seen, and must not look like more than they are.
    const double undone = width * static_cast<double>(bar.undone) / static_cast<double>(bar.attempts);
    (bar.undone > 0 ? above : below) +=
        sformat("<g>{}{}{}</g>\n", bar_title(bar),
                bar.undone < bar.attempts ? task_box(monitor::Fate::kDone, x, width, y, height) : "",
                bar.undone > 0 ? task_box(bar.fate, x + (width - undone) / 2, undone, y, height) : "");
  }
  return below + above;
}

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

std::string task_chart(const monitor::TaskLanes& tasks, double seconds, bool with_hosts) {
  constexpr int kWidth = 1056;
  constexpr int kLane = 14;
  const TimeAxis axis{with_hosts ? 170 : 80, kWidth - (with_hosts ? 190 : 100), seconds};
  std::string labels;
  std::string bars;
  for (int fate = 0, x = axis.left; fate < monitor::kFates; ++fate) {
    if (tasks.attempts.at(fate) == 0) continue;
    const std::string name = sformat("{} {}", tasks.attempts.at(fate), kFateStyles.at(fate).name);
    bars += task_box(static_cast<monitor::Fate>(fate), x, 16, 6, kLane - 1);
    labels += text_at(x + 20, 17, name, kFaintText);
    x += 7 * length(name) + 34;
  }
  int y = 30;
  for (const auto& [group, lanes] : tasks.groups) {
    if (lanes.empty()) continue;
    const std::string name =
        (group.gpu.empty() ? "no GPU" : "GPU " + group.gpu) + (with_hosts ? " of " + group.host : "");
    labels += sformat(R"(<path d="M8 {}.5H{}" stroke="#dfe4e8"/>)", y - 4, kWidth - 20) +
              text_at(axis.left - 6, y + 11, trim(fitted(printable(name), 25)),
                      sformat(R"(text-anchor="end" {})", kFaintText));
    for (const monitor::TaskLanes::Lane& lane : lanes) {
      bars += lane_bars(lane, axis, y, kLane - 1);
      y += kLane;
    }
    y += 6;
  }
  return svg_document(kWidth, y + 18, "The tasks over time",
                      sformat(R"({}<g text-anchor="middle" font-size="11" font-weight="bold">{}</g>{})",
                              labels, bars, axis.labels(y + 10)));
}

}  // namespace gpuseat::report
