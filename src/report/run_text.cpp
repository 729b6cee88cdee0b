#include "monitor/advice.h"
#include "report/figures.h"
#include "report/json.h"
#include "report/run_views.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using monitor::Means;
using monitor::Summary;
using monitor::Track;

constexpr int kMostRows = 16;

std::string seconds_text(std::optional<double> seconds) { return seconds ? duration_text(*seconds) : "-"; }

std::optional<double> idle_at_end(const Summary& summary, const Track& track) {
  return track.first_work ? std::optional(std::max(summary.seconds - track.last_work, 0.0)) : std::nullopt;
}

std::string advice_text(const Summary& summary) {
  std::string text;
  for (const monitor::Advice& advice : monitor::advise(summary)) {
    text += sformat("\n{}.\n{}", printable(advice.verdict), paragraph(advice.evidence, "  "));
    if (!advice.command.empty()) text += sformat("  Try: {}\n", printable(advice.command));
  }
  const Strings notes = run_notes(summary);
  if (!notes.empty()) text += "\n";
  for (const std::string& note : notes) text += sformat("Note: {}\n", printable(note));
  return text;
}

std::string figures_table(const Summaries& summaries) {
  std::vector<Strings> rows{{"RUN"}};
  for (const Summary& summary : summaries) {
    rows.front().push_back(summary.name);
    std::size_t row = 0;
    for (const auto& [name, figure] : run_figures(summary)) {
      if (++row == rows.size()) rows.push_back({name});
      rows[row].push_back(figure);
    }
  }
  return aligned(rows);
}

Json means_json(const Means& means) {
  Json json;
  for (std::size_t metric = 0; metric < gpu::kMetrics.size(); ++metric)
    json[std::string(gpu::kMetrics.at(metric).key)] = or_null(rounded(means[metric]));
  return json;
}

Json run_json(const Summary& summary) {
  Json gpus = Json::array();
  for (const Track& track : summary.tracks) {
    gpus.push_back({{"host", track.host},
                    {"index", track.gpu.index < 0 ? Json() : Json(track.gpu.index)},
                    {"uuid", text_or_null(track.gpu.uuid)},
                    {"model", text_or_null(track.gpu.model)},
                    {"used", track.whole.load() ? Json(track.first_work.has_value()) : Json()},
                    {"idle_start_seconds", or_null(rounded(track.first_work))},
                    {"idle_end_seconds", or_null(rounded(idle_at_end(summary, track)))},
                    {"peak_memory_mib", or_null(track.most_memory_mib)},
                    {"programs", track.programs},
                    {"whole", means_json(track.whole)},
                    {"working", means_json(track.working)}});
  }
  Json advice = Json::array();
  for (const auto& [id, verdict, evidence, command] : monitor::advise(summary))
    advice.push_back(
        {{"id", id}, {"verdict", verdict}, {"evidence", evidence}, {"command", text_or_null(command)}});
  return {{"schema", 1},
          {"command", summary.heading.command},
          {"job", text_or_null(summary.heading.job)},
          {"start", summary.heading.start},
          {"seconds", or_null(rounded(summary.seconds))},
          {"runs", summary.runs},
          {"nodes", summary.nodes.size()},
          {"seats", summary.seats()},
          {"idle_start_seconds", or_null(rounded(summary.idle_at_start()))},
          {"idle_end_seconds", or_null(rounded(summary.idle_at_end()))},
          {"whole", means_json(summary.whole())},
          {"working", means_json(summary.working())},
          {"advice", advice},
          {"notes", summary.notes},
          {"gpus", gpus}};
}

}  // namespace

std::string run_title(const Summary& summary) {
  return (summary.heading.kind == "batch" ? "gpuseat batch " : "") + summary.heading.command;
}

std::string run_outline(const Summary& summary) {
  const std::string seats =
      counted(summary.seats(), summary.heading.kind == "batch" ? "slot" : "rank") + " on ";
  return sformat(
      "{}{} of {}, for {} from {}{}", summary.heading.kind == "node" ? "" : seats,
      counted(summary.tracks.size(), "GPU"),
      summary.nodes.size() == 1 ? summary.nodes.front().host : counted(summary.nodes.size(), "node"),
      duration_text(summary.seconds), time_text(summary.heading.start),
      summary.heading.job.empty() ? "" : ", in job " + summary.heading.job);
}

std::vector<std::pair<std::string, std::string>> run_figures(const Summary& summary) {
  const Means means = summary.used_gpus() > 0 ? summary.working() : summary.whole();
  std::optional<double> memory;
  for (const Track& track : summary.tracks) memory = std::max(memory, track.most_memory_mib);
  std::vector<std::pair<std::string, std::string>> figures{{"duration", duration_text(summary.seconds)}};
  for (const gpu::Quantity metric : {gpu::kSm, gpu::kOccupancy, gpu::kUtilisation, gpu::kBandwidth})
    figures.emplace_back(gpu::kMetrics.at(metric).title, percent_text(means[metric]));
  append(figures, {{"peak memory", memory_text(memory)},
                   {"power", amount_text(means[gpu::kPower], "W")},
                   {"idle at start", seconds_text(summary.idle_at_start())},
                   {"idle at end", seconds_text(summary.idle_at_end())}});
  return figures;
}

std::vector<Strings> gpu_rows(const Summary& summary, int most) {
  std::vector<Strings> rows{{"HOST", "GPU", "SMS", "OCC", "UTIL", "FP32", "FP64", "TENS", "BANDW", "MEMORY",
                             "POWER", "PROCS", "IDLE FIRST", "IDLE LAST"}};
  for (int i = 0; i < std::min(most, length(summary.tracks)); ++i) {
    const Track& track = summary.tracks[i];
    const Means& means = track.first_work ? track.working : track.whole;
    Strings& row = rows.emplace_back(Strings{summary.nodes.size() > 1 ? track.host : "", track.gpu.label()});
    for (const gpu::Quantity metric : {gpu::kSm, gpu::kOccupancy, gpu::kUtilisation, gpu::kFp32, gpu::kFp64,
                                       gpu::kTensor, gpu::kBandwidth})
      row.push_back(percent_text(means[metric]));
    append(row, {memory_text(track.most_memory_mib), amount_text(means[gpu::kPower], "W"),
                 means[gpu::kProcesses] ? std::to_string(track.most_processes) : "-",
                 !track.first_work && means.load() ? "unused" : seconds_text(track.first_work),
                 seconds_text(idle_at_end(summary, track))});
  }
  return rows;
}

Strings run_notes(const Summary& summary) {
  Strings notes = summary.notes;
  if (summary.runs > 1 && summary.run != monitor::kAllRuns)
    notes.push_back(sformat("this is run {} of {} in {}; --run N shows another, --run all joins them",
                            summary.run, summary.runs, summary.name));
  return notes;
}

std::string runs_text(const Summaries& summaries) {
  std::string text;
  for (const Summary& summary : summaries) {
    if (summaries.size() > 1) text += sformat("== {}\n", printable(summary.name));
    if (!summary.heading.command.empty()) text += printable(run_title(summary)) + "\n";
    text += printable(run_outline(summary)) + "\n";
    if (length(summary.tracks) > kMostRows) {
      text += "\n" + figures_table({summary});
    } else if (!summary.tracks.empty()) {
      text += "\n" + aligned(gpu_rows(summary, kMostRows));
    }
    text += advice_text(summary) + (summaries.size() > 1 ? "\n" : "");
  }
  return summaries.size() > 1 ? text + figures_table(summaries) : text;
}

std::string run_brief(const Summary& summary) {
  std::string text = sformat("GPU use: {}\n", printable(run_outline(summary)));
  for (int i = 0; i < std::min(length(summary.tracks), kMostRows); ++i) {
    const Track& track = summary.tracks[i];
    Strings figures;
    for (const gpu::Quantity metric : {gpu::kUtilisation, gpu::kSm}) {
      if (track.whole[metric])
        figures.push_back(
            sformat("{} {}", gpu::kMetrics.at(metric).title, percent_text(track.whole[metric])));
    }
    if (track.most_memory_mib)
      figures.push_back(sformat("peak memory {} of {}", memory_text(track.most_memory_mib),
                                memory_text(track.whole[gpu::kMemoryTotal])));
    const std::string otherwise = track.problems.empty() ? "nothing was measured" : track.problems.front();
    text += printable(sformat("  {}: {}", track.name(summary.nodes.size() > 1),
                              figures.empty() ? otherwise : join(figures, ", "))) +
            "\n";
  }
  if (length(summary.tracks) > kMostRows)
    text += sformat("  and {} more\n", length(summary.tracks) - kMostRows);
  for (const monitor::Advice& advice : monitor::advise(summary)) {
    text += sformat("  {}.\n", printable(advice.verdict));
    // There the remedy is in the evidence.
    if (advice.command.empty() || advice.id == "unused-gpu") text += paragraph(advice.evidence, "    ");
    if (!advice.command.empty()) text += sformat("    Try: {}\n", printable(advice.command));
  }
  return text;
}

std::string runs_json(const Summaries& summaries) {
  if (summaries.size() == 1) return dump(run_json(summaries.front()));
  Json runs = Json::array();
  for (const Summary& summary : summaries) runs.push_back(run_json(summary));
  return dump({{"schema", 1}, {"compared", runs}});
}

}  // namespace gpuseat::report
