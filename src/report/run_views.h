#pragma once

#include "monitor/summary.h"

/// Recorded runs, one or two side by side.
namespace gpuseat::report {

using Summaries = std::vector<monitor::Summary>;

/// "8 ranks on 4 GPUs of 1 node, for 12 min from 2026-12-26T04:07:42Z".
std::string run_outline(const monitor::Summary& summary);
/// Its command. A batch's is no more than its arguments.
std::string run_title(const monitor::Summary& summary);
/// The figures that sum a run up, with their names.
std::vector<std::pair<std::string, std::string>> run_figures(const monitor::Summary& summary);
/// A heading, then a row for each of the first GPUs.
std::vector<Strings> gpu_rows(const monitor::Summary& summary, int most);
/// Those of the summary, and a word on other runs in the same place.
Strings run_notes(const monitor::Summary& summary);

std::string runs_text(const Summaries& summaries);
/// A line for each GPU, with its means over the whole run, and the advice in short.
std::string run_brief(const monitor::Summary& summary);
std::string runs_json(const Summaries& summaries);
/// One page that loads nothing and runs no script.
std::string runs_html(const Summaries& summaries);

}  // namespace gpuseat::report
