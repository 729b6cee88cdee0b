#include "monitor/advice.h"
#include "report/charts.h"
#include "report/markup.h"
#include "report/plan_views.h"
#include "report/run_views.h"

namespace gpuseat::report {
namespace {

using monitor::Means;
using monitor::Summary;

/// These keep the page of a very large job small enough to open.
constexpr int kMostTableRows = 2048;
constexpr int kMostGpuBands = 64;
constexpr int kMostNodeBands = 512;
constexpr int kMostNodeSections = 64;

constexpr std::string_view kStyle = R"(
body{font:15px/1.45 system-ui,sans-serif;color:#1c2730;background:#f4f6f8;margin:0}
main{max-width:1090px;margin:auto;padding:20px}
h1{font-size:19px;margin:0;overflow-wrap:anywhere}h2{font-size:16px;margin:22px 0 8px}
p{margin:3px 0}.faint{color:#5b6670}
svg{max-width:100%;height:auto;display:block;border-radius:6px}
code{background:#eef1f4;padding:2px 6px;border-radius:4px;overflow-wrap:anywhere}
.tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(94px,1fr));gap:8px;margin:14px 0}
.tiles div,.advice,details,.table{background:#fff;border-radius:6px;padding:8px 12px}
.tiles div{padding:8px;white-space:nowrap}.tiles b{display:block;font-size:18px}.tiles span{color:#5b6670;font-size:12px}
.advice{border-left:4px solid #d9730d;margin:8px 0}.advice.full{border-color:#159d78}
.pair{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(100%,420px),1fr));gap:10px;margin:10px 0}
.pair>*{min-width:0}.pair>svg{width:100%;max-width:540px}
.lanes{overflow:auto;max-height:720px}
.table{overflow:auto;max-height:460px}table{border-collapse:collapse;width:100%;font-size:13px}
th,td{text-align:right;padding:3px 7px;white-space:nowrap}th{color:#5b6670;font-weight:600}
tr:nth-child(even){background:#f4f6f8}details{margin:8px 0}summary{cursor:pointer;font-weight:600}
)";

struct Topic {
  std::string_view title;
  std::vector<gpu::Quantity> metrics;
  double top = 0;
};

std::vector<Topic> topics() {
  return {{"Load, %", {gpu::kSm, gpu::kOccupancy, gpu::kUtilisation}, 100},
          {"Pipelines and memory bandwidth, %", {gpu::kFp32, gpu::kFp64, gpu::kTensor, gpu::kBandwidth}, 100},
          {"Processes on a GPU", {gpu::kProcesses, gpu::kClients}},
          {"Memory in use, MiB", {gpu::kMemoryUsed}},
          {"Power, W", {gpu::kPower, gpu::kPowerLimit}},
          {"PCIe, MiB/s", {gpu::kPcieIn, gpu::kPcieOut}}};
}

std::string element(std::string_view tag, std::string_view content, std::string_view style = "") {
  return sformat("<{0}{2}>{1}</{0}>\n", tag, content, style.empty() ? "" : sformat(" class=\"{}\"", style));
}

Chart empty_chart(const Summary& summary, std::string title, double top) {
  return {std::move(title),
          {},
          summary.seconds,
          summary.seconds,
          top,
          summary.idle_at_start().value_or(0),
          summary.idle_at_end().value_or(0)};
}

Series load_series(std::string name, const std::vector<Means>& timeline) {
  Series series{std::move(name)};
  for (const Means& part : timeline) series.values.push_back(part.load());
  return series;
}

std::string load_title(const Summary& summary) {
  return summary.whole()[gpu::kSm] ? "SMs busy" : "Utilisation";
}

/// For each topic, a chart of each run on the same scales.
std::string timelines(const Summaries& summaries) {
  std::vector<std::vector<Means>> means;
  double longest = 0;
  for (const Summary& summary : summaries) {
    means.push_back(summary.timeline(first_numbers(length(summary.tracks))));
    longest = std::max(longest, summary.seconds);
  }
  std::string html;
  for (const Topic& topic : topics()) {
    std::vector<Chart> charts;
    std::optional<double> highest;
    for (std::size_t run = 0; run < summaries.size(); ++run) {
      const std::string whose = summaries.size() > 1 ? sformat(" ({})", static_cast<char>('A' + run)) : "";
      Chart& chart =
          charts.emplace_back(empty_chart(summaries[run], std::string(topic.title) + whose, topic.top));
      for (const gpu::Quantity metric : topic.metrics) {
        Series& series = chart.series.emplace_back(Series{std::string(gpu::kMetrics.at(metric).title)});
        for (const Means& part : means[run]) series.values.push_back(part[metric]);
      }
      highest = std::max(highest, chart.highest());
    }
    for (Chart& chart : charts) {
      chart.axis_seconds = longest;
      if (chart.top == 0) chart.top = highest.value_or(0);
      if (highest) html += line_chart(chart);
    }
  }
  return html.empty() ? ""
                      : element("h2", "Over time, as the mean of the GPUs") + element("div", html, "pair");
}

std::string bands(const Summary& summary) {
  if (summary.tracks.size() < 2 || !summary.whole().load()) return "";
  const bool by_node = length(summary.tracks) > kMostGpuBands;
  Chart chart = empty_chart(
      summary, sformat("{}, {}", load_title(summary), by_node ? "node by node" : "GPU by GPU"), 100);
  for (const monitor::NodeSummary& node : summary.nodes) {
    if (by_node) {
      if (length(chart.series) < kMostNodeBands)
        chart.series.push_back(load_series(node.host, summary.timeline(node.tracks)));
      continue;
    }
    for (const int track : node.tracks)
      chart.series.push_back(
          load_series(summary.tracks[track].name(summary.nodes.size() > 1), summary.tracks[track].timeline));
  }
  return heat_map(chart);
}

std::string task_section(const Summary& summary, const std::string& label) {
  const monitor::TaskLanes& tasks = summary.tasks;
  if (tasks.groups.empty()) return "";
  std::string note = "Each lane is a place on a GPU. Point at a bar to see its task.";
  if (tasks.grain > 0) note += " Short attempts in a row share a bar.";
  if (tasks.left_out > 0)
    note += sformat(" The chart has no lane left for {}.", counted(tasks.left_out, "attempt"));
  return element("h2", escaped(label + "The tasks over time")) +
         element("div", task_chart(tasks, summary.seconds, summary.nodes.size() > 1), "lanes") +
         element("p", note, "faint");
}

std::string gpu_table(const Summary& summary) {
  if (summary.tracks.empty()) return "";
  std::string html;
  const std::vector<Strings> rows = gpu_rows(summary, kMostTableRows);
  for (const Strings& row : rows) {
    std::string cells;
    for (std::size_t i = summary.nodes.size() > 1 ? 0 : 1; i < row.size(); ++i)
      cells += element(&row == rows.data() ? "th" : "td", escaped(row[i]));
    html += element("tr", cells);
  }
  const int left_out = length(summary.tracks) - kMostTableRows;
  return element("h2", "Each GPU, from its first work to its last") +
         element("div", element("table", html), "table") +
         (left_out > 0 ? element("p", sformat("--json has {} more.", left_out), "faint") : "");
}

std::string node_section(const Summary& summary, const monitor::NodeSummary& node) {
  Chart chart = empty_chart(summary, load_title(summary) + ", %", 100);
  Strings programs;
  Strings models;
  for (const int track : node.tracks) {
    chart.series.push_back(load_series(summary.tracks[track].gpu.label(), summary.tracks[track].timeline));
    for (const std::string& program : summary.tracks[track].programs) intern(programs, program);
    intern(models, summary.tracks[track].gpu.model);
  }
  std::string html = element("summary", escaped(node.host)) +
                     seats_svg(node.node, node.seats, counted(node.seats.size(), "seat"));
  if (summary.nodes.size() > 1 && chart.highest()) html += line_chart(chart);
  html += element(
      "p",
      escaped(join(models, ", ") + (programs.empty() ? "" : ". Seen on the GPUs: " + join(programs, ", "))),
      "faint");
  return sformat("<details{}>{}</details>\n", &node == summary.nodes.data() ? " open" : "", html);
}

std::string node_sections(const Summary& summary, int most) {
  std::string html = element(
      "h2", length(summary.nodes) > most ? sformat("The seats of the first {} nodes", most) : "The seats");
  for (int i = 0; i < std::min(most, length(summary.nodes)); ++i)
    html += node_section(summary, summary.nodes[i]);
  return html;
}

std::string overview(const Summary& summary, const std::string& label) {
  std::string tiles;
  for (const auto& [name, figure] : run_figures(summary))
    tiles += element("div", element("b", escaped(figure)) + element("span", name));
  std::string html = element("h1", escaped(label + run_title(summary))) +
                     element("p", escaped(run_outline(summary)), "faint") + element("div", tiles, "tiles");
  for (const auto& [id, verdict, evidence, command] : monitor::advise(summary)) {
    html += element("div",
                    element("b", escaped(verdict)) + element("p", escaped(evidence)) +
                        (command.empty() ? "" : element("p", "Try " + element("code", escaped(command)))),
                    "advice " + id);
  }
  for (const std::string& note : run_notes(summary)) html += element("p", "Note: " + escaped(note), "faint");
  return html;
}

}  // namespace

std::string runs_html(const Summaries& summaries) {
  std::string body;
  std::string tasks;
  std::string details;
  for (std::size_t run = 0; run < summaries.size(); ++run) {
    const Summary& summary = summaries[run];
    const std::string label =
        summaries.size() > 1 ? sformat("{} ({}): ", static_cast<char>('A' + run), summary.name) : "";
    body += element("section", overview(summary, label));
    tasks += task_section(summary, label);
    details += element("section", bands(summary) + gpu_table(summary) +
                                      node_sections(summary, kMostNodeSections / length(summaries)));
  }
  const auto side_by_side = [&](const std::string& html) {
    return summaries.size() > 1 ? element("div", html, "pair") : html;
  };
  return sformat(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n{}{}</head>\n{}</html>\n",
      element("title", escaped("gpuseat: " + summaries.front().heading.command)), element("style", kStyle),
      element("body",
              element("main", side_by_side(body) + tasks + timelines(summaries) + side_by_side(details))));
}

}  // namespace gpuseat::report
