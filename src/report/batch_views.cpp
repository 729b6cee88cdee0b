#include "report/batch_views.h"

#include "os/files.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using batch::Journal;
using batch::Outcome;

int finished(const Journal& journal) { return journal.count(Outcome::kDone) + journal.failures(); }

std::string next_steps(const Journal& journal) {
  std::string text;
  if (journal.failures() > 0) text += "--retry-failed runs the failed tasks again.\n";
  if (finished(journal) + journal.count(Outcome::kRunning) < journal.tasks().size())
    text += "The same command runs the tasks that are left.\n";
  return text + sformat("The logs are in {}/logs.\n", printable(journal.directory()));
}

constexpr std::string_view kResultColumns =
    "id,command,input,state,status,seconds,attempts,started,host,gpus,log,directory,peak_gpu_memory_mib,"
    "reason";

std::string metric_column(int number) { return number == 0 ? "metric" : sformat("metric_{}", number + 1); }
int metric_columns(const Metrics& metrics) { return std::max(length(metrics), 1); }

/// All of them, as ranges.
std::string repeated_tasks(const Journal& journal) {
  Ints ids;
  for (int task = 0; task < journal.tasks().size(); ++task) {
    if (journal.state(task).attempts > 1) ids.push_back(journal.state(task).id);
  }
  std::ranges::sort(ids);
  Strings ranges;
  for (int first = 0, last = 0; first < length(ids); first = ++last) {
    while (last + 1 < length(ids) && ids[last + 1] == ids[last] + 1) ++last;
    if (last == first + 1) last = first;
    ranges.push_back(first == last ? std::to_string(ids[first]) : sformat("{}-{}", ids[first], ids[last]));
  }
  return ids.empty() ? ""
                     : paragraph(sformat("{} {} ran more than once.", ids.size() == 1 ? "Task" : "Tasks",
                                         join(ranges, ", ")),
                                 "");
}

/// In the order of kResultColumns.
Json task_json(const Journal& journal, int task, const Metrics& metrics) {
  const sources::Campaign& campaign = journal.tasks().campaign();
  const batch::TaskState& state = journal.state(task);
  const bool began = state.place >= 0;
  const bool ended = batch::is_final(state.outcome);
  Json result{{"id", state.id},
              {"command", journal.shown(task)},
              {"input", campaign.has_inputs() ? Json(campaign.input(task)) : Json()},
              {"state", batch::outcome_name(state.outcome)},
              {"status", ended ? Json(state.status) : Json()},
              {"seconds", ended ? Json(std::round(state.seconds * 1000.0) / 1000) : Json()},
              {"attempts", state.attempts},
              {"started", began ? Json(state.started) : Json()},
              {"host", began ? Json(journal.place(state).host) : Json()},
              {"gpus", began ? text_or_null(journal.place(state).gpus) : Json()},
              {"log", began ? Json(journal.log_path(task)) : Json()},
              {"directory", text_or_null(journal.directory_of(task))},
              {"peak_gpu_memory_mib", state.peak_mib > 0 ? Json(state.peak_mib) : Json()},
              {"reason", text_or_null(batch::why_it_failed(state))}};
  const std::string output =
      !metrics.empty() && state.outcome != Outcome::kPending
          ? batch::log_end(journal.log_path(task), os::kLongestReading, state.log_start)
          : "";
  for (int at = 0; at < metric_columns(metrics); ++at)
    result[metric_column(at)] = output.empty() ? Json() : or_null(metrics[at].result(output));
  return result;
}

/// A negative number is no formula, and must stay a number for whoever plots it.
std::string parameter_cell(const std::string& value) {
  const bool is_number = value.find_first_not_of("+-.0123456789eE") == std::string::npos && to_double(value);
  return is_number ? value : csv_cell(value);
}

std::string last_lines(const Journal& journal, int task) {
  constexpr int kLines = 5;
  Strings lines = filtered(split(replaced(batch::log_end(journal.log_path(task), 4096), "\r", "\n"), '\n'),
                           [](const std::string& line) { return !line.empty(); });
  lines.erase(lines.begin(), lines.end() - std::min(length(lines), kLines));
  std::string text = sformat("The log of task {}, {}, {}\n", journal.state(task).id,
                             printable(journal.log_path(task)), lines.empty() ? "is empty." : "ends with:");
  for (const std::string& line : lines) text += sformat("    {}\n", printable(line.substr(0, 200)));
  return text + "\n";
}

void write_rows(const Journal& journal, std::string text, const Writer& write,
                const std::function<std::string(int)>& row) {
  for (int task = 0; task < journal.tasks().size(); ++task) {
    text += row(task);
    if (text.size() <= 65536) continue;
    write(text);
    text.clear();
  }
  write(text);
}

}  // namespace

std::string batch_counts(const Journal& journal) {
  const int running = journal.count(Outcome::kRunning);
  Strings parts{sformat("{} done", journal.count(Outcome::kDone))};
  for (const auto& [count, word] : {std::pair(journal.failures(), "failed"),
                                    {running, "running"},
                                    {journal.tasks().size() - finished(journal) - running, "to do"}}) {
    if (count > 0) parts.push_back(sformat("{} {}", count, word));
  }
  return sformat("{}, of {}", join(parts, ", "), counted(journal.tasks().size(), "task"));
}

std::string batch_progress(const Journal& journal, int done_before, double seconds, int width) {
  const int total = journal.tasks().size();
  const int gained = finished(journal) - done_before;
  // A task that is running is half done, on average.
  const double under_way = journal.count(Outcome::kRunning) / 2.0;
  std::string text = batch_counts(journal);
  if (gained > 0)
    text += sformat("; about {} left",
                    duration_text(seconds * (total - finished(journal) - under_way) / (gained + under_way)));
  const int bar = std::min(width - length(text) - 4, 30);
  if (bar < 5) return width == 0 ? text : text.substr(0, width - 1);
  const auto filled = static_cast<std::size_t>(std::int64_t{bar} * finished(journal) / std::max(total, 1));
  return sformat("[{}{}] {}", std::string(filled, '#'), std::string(bar - filled, '.'), text);
}

std::string batch_status(const Journal& journal) {
  constexpr int kShown = 40;
  constexpr int kLogsShown = 5;
  std::vector<Strings> rows{{"TASK", "STATE", "STATUS", "REASON", "HOST", "GPU", "COMMAND"}};
  Strings logs;
  for (int task = 0; task < journal.tasks().size() && length(rows) <= kShown; ++task) {
    const batch::TaskState& state = journal.state(task);
    if ((state.outcome != Outcome::kRunning && !batch::is_failure(state.outcome)) || state.place < 0)
      continue;
    rows.push_back({std::to_string(state.id), std::string(batch::outcome_name(state.outcome)),
                    state.outcome == Outcome::kRunning ? "" : std::to_string(state.status),
                    batch::why_it_failed(state), journal.place(state).host, journal.place(state).gpus,
                    journal.shown(task).substr(0, 200)});
    if (batch::is_failure(state.outcome) && length(logs) < kLogsShown)
      logs.push_back(last_lines(journal, task));
  }
  std::string sharing;
  for (const auto& [host, text] : journal.sharing())
    sharing +=
        paragraph(printable(journal.sharing().size() > 1 ? sformat("On {}: {}", host, text) : text), "");
  return sformat("{}\n{}{}{}{}", batch_counts(journal), sharing,
                 rows.size() > 1 ? "\n" + aligned(rows) + "\n" : "", join(logs, ""), next_steps(journal));
}

std::string batch_summary(const Journal& journal, const batch::Ending& ending) {
  std::string text = batch_counts(journal) + ".\n";
  if (ending.slots == 0 && journal.tasks().size() > 0)
    text += "The journal had nothing left to run; --fresh starts over.\n";
  if (ending.ran > 0) {
    text += sformat("This node ran {} in {} with {}: {:.0f} an hour.\n", ending.ran,
                    duration_text(ending.seconds), counted(ending.slots, "slot"),
                    ending.ran * 3600 / ending.seconds);
  }
  text += repeated_tasks(journal);
  if (!ending.choices.empty()) text += paragraph(batch::sharing_text(ending.choices), "");
  if (!ending.reason.empty() && finished(journal) < journal.tasks().size())
    text += sformat("It ended early because of {}.\n", ending.reason);
  return text + next_steps(journal);
}

void batch_json(const Journal& journal, const Writer& write, const Metrics& metrics) {
  const int total = journal.tasks().size();
  const int running = journal.count(Outcome::kRunning);
  const std::string head = sformat(
      R"({{"schema":1,"total":{},"done":{},"failed":{},"running":{},"pending":{},"tasks":[)"
      "\n",
      total, journal.count(Outcome::kDone), journal.failures(), running, total - finished(journal) - running);
  const Strings names = journal.tasks().campaign().parameter_names();
  write_rows(journal, head, write, [&](int task) {
    Json result = task_json(journal, task, metrics);
    Json& parameters = result["parameters"] = Json::object();
    const Strings values = journal.tasks().campaign().parameters(task);
    for (int at = 0; at < length(names); ++at) parameters[names[at]] = values[at];
    return (task > 0 ? "," : " ") + dump(result, -1);
  });
  write("]}\n");
}

void batch_csv(const Journal& journal, const Writer& write, const Metrics& metrics) {
  Strings heading = split(kResultColumns, ',');
  for (int at = 0; at < metric_columns(metrics); ++at) heading.push_back(metric_column(at));
  for (const std::string& name : journal.tasks().campaign().parameter_names())
    heading.push_back(csv_cell(holds(heading, name) ? "parameter_" + name : name));
  write_rows(journal, join(heading, ",") + "\n", write, [&](int task) {
    Strings cells;
    for (const Json& value : task_json(journal, task, metrics)) cells.push_back(csv_cell(value));
    for (const std::string& value : journal.tasks().campaign().parameters(task))
      cells.push_back(parameter_cell(value));
    return join(cells, ",") + "\n";
  });
}

void batch_commands(const Journal& journal, const Writer& write) {
  write_rows(journal, "", write, [&](int task) {
    const batch::TaskState& state = journal.state(task);
    const std::string directory = journal.directory_of(task);
    const Strings remarks{
        sformat("task {}", state.id),
        state.outcome == Outcome::kPending ? "" : std::string(batch::outcome_name(state.outcome)),
        sources::needs_text(journal.tasks().needs(task)),
        directory.empty() ? "" : "in " + printable(directory)};
    return sformat("{}  # {}\n", journal.shown(task),
                   join(filtered(remarks, [](const std::string& remark) { return !remark.empty(); }), ", "));
  });
}

}  // namespace gpuseat::report
