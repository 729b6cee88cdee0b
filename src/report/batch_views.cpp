#include "report/batch_views.h"

#include "os/files.h"
#include "report/json.h"
#include "report/pace.h"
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

/// "3, 7-9".
std::string id_ranges(Ints ids) {
  std::ranges::sort(ids);
  Strings ranges;
  for (int first = 0, last = 0; first < length(ids); first = ++last) {
    while (last + 1 < length(ids) && ids[last + 1] == ids[last] + 1) ++last;
    if (last == first + 1) last = first;
    ranges.push_back(first == last ? std::to_string(ids[first]) : sformat("{}-{}", ids[first], ids[last]));
  }
  return join(ranges, ", ");
}

std::string repeated_tasks(const Journal& journal) {
  Ints ids;
  for (int task = 0; task < journal.tasks().size(); ++task) {
    if (journal.state(task).attempts > 1) ids.push_back(journal.state(task).id);
  }
  return ids.empty() ? ""
                     : paragraph(sformat("{} {} ran more than once.", ids.size() == 1 ? "Task" : "Tasks",
                                         id_ranges(ids)),
                                 "");
}

/// In the order of kResultColumns.
Json task_json(const Journal& journal, int task, const Metrics& metrics) {
  const sources::Campaign& campaign = journal.tasks().campaign();
  const batch::TaskState& state = journal.state(task);
  const bool began = state.place >= 0;
  const bool ended = is_final(state.outcome);
  Json result{
      {"id", state.id},
      {"command", journal.shown(task)},
      {"input", campaign.has_inputs() && !journal.tasks().added(task) ? Json(campaign.input(task)) : Json()},
      {"state", outcome_name(state.outcome)},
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

Strings parameters_of(const Journal& journal, int task) {
  const sources::Campaign& campaign = journal.tasks().campaign();
  return journal.tasks().added(task) ? Strings(campaign.parameter_names().size()) : campaign.parameters(task);
}

/// A negative number is no formula, and must stay a number for whoever plots it.
std::string parameter_cell(const std::string& value) {
  const bool is_number = value.find_first_not_of("+-.0123456789eE") == std::string::npos && to_double(value);
  return is_number ? value : csv_cell(value);
}

Strings last_lines(const Journal& journal, int task) {
  constexpr int kLines = 5;
  Strings lines = filtered(
      split(replaced(batch::log_end(journal.log_path(task), 4096, journal.state(task).log_start), "\r", "\n"),
            '\n'),
      [](const std::string& line) { return !line.empty(); });
  lines.erase(lines.begin(), lines.end() - std::min(length(lines), kLines));
  return lines;
}

/// Those whose reasons and last lines are the same but for numbers come together, the most first.
std::string grouped_failures(const Journal& journal) {
  constexpr int kMostRead = 2000;
  constexpr std::size_t kMostGroups = 8;
  std::map<std::string, Ints> by_words;
  for (int task = 0, read = 0; task < journal.tasks().size() && read < kMostRead; ++task) {
    const batch::TaskState& state = journal.state(task);
    if (!is_failure(state.outcome) || state.outcome == Outcome::kCancelled) continue;
    const Strings lines = last_lines(journal, task);
    std::string words = lines.empty() ? "" : lines.back();
    std::erase_if(words, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    by_words[batch::why_it_failed(state) + words].push_back(task);
    ++read;
  }
  std::vector<Ints> groups;
  for (const auto& [words, tasks] : by_words) groups.push_back(tasks);
  std::ranges::sort(groups, {}, [](const Ints& tasks) { return std::pair(-length(tasks), tasks.front()); });
  std::string text;
  for (const Ints& tasks : std::span(groups).first(std::min(groups.size(), kMostGroups))) {
    Ints ids;
    for (const int task : tasks) ids.push_back(journal.state(task).id);
    const std::string ranges = id_ranges(ids);
    const Strings lines = last_lines(journal, tasks.front());
    if (tasks.size() > 1)
      text += sformat("{} tasks failed alike: {}.\n", tasks.size(),
                      ranges.size() > 80 ? ranges.substr(0, ranges.rfind(',', 80)) + " and more" : ranges);
    text += sformat("The log of task {}, {}, {}\n", ids.front(), printable(journal.log_path(tasks.front())),
                    lines.empty() ? "is empty." : "ends with:");
    for (const std::string& line : lines) text += sformat("    {}\n", printable(line.substr(0, 200)));
    text += "\n";
  }
  return groups.size() > kMostGroups
             ? text + sformat("There are {} more kinds of failure.\n\n", groups.size() - kMostGroups)
             : text;
}

Pace pace_of(const Journal& journal, double seconds) {
  Pace pace{seconds, journal.timing().ended, journal.timing().task_seconds};
  // The journal has a start's whole second.
  const double now = os::wall_time() - 0.5;
  for (const int task : journal.running()) {
    const double started = journal.state(task).started;
    // What a killed run left as running has to start again.
    if (started + 1 > journal.timing().run_began) pace.ages.push_back(std::max(now - started, 0.0));
  }
  pace.waiting = journal.unfinished() - length(pace.ages);
  return pace;
}

std::string times_text(const Journal& journal) {
  const Journal::Timing& timing = journal.timing();
  if (timing.run_began == 0) return "";
  const bool runs = journal.locks().has_batch();
  const double seconds = std::max((runs ? os::wall_time() : timing.last_event) - timing.run_began, 0.0);
  const auto left = seconds_left(pace_of(journal, seconds));
  return sformat("{} {}{}.\n", runs ? "It has been running for" : "It has run for",
                 duration_text(timing.earlier_seconds + seconds),
                 left ? sformat(", and at this pace needs about {} more", duration_text(*left)) : "");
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
  for (const auto& [count, word] :
       {std::pair(journal.failures() - journal.count(Outcome::kCancelled), "failed"),
        {journal.count(Outcome::kCancelled), "cancelled"},
        {running, "running"},
        {journal.tasks().size() - finished(journal) - running, "to do"}}) {
    if (count > 0) parts.push_back(sformat("{} {}", count, word));
  }
  return sformat("{}, of {}", join(parts, ", "), counted(journal.tasks().size(), "task"));
}

std::string batch_progress(const Journal& journal, double seconds, int width) {
  const int total = journal.tasks().size();
  std::string text = batch_counts(journal);
  if (const auto left = seconds_left(pace_of(journal, seconds)))
    text += sformat("; about {} left", duration_text(*left));
  const int bar = std::min(width - length(text) - 4, 30);
  if (bar < 5) return width == 0 ? text : text.substr(0, width - 1);
  const auto filled = static_cast<std::size_t>(std::int64_t{bar} * finished(journal) / std::max(total, 1));
  return sformat("[{}{}] {}", std::string(filled, '#'), std::string(bar - filled, '.'), text);
}

std::string batch_status(const Journal& journal) {
  constexpr int kShown = 40;
  std::vector<Strings> rows{{"TASK", "STATE", "STATUS", "REASON", "HOST", "GPU", "COMMAND"}};
  for (int task = 0; task < journal.tasks().size() && length(rows) <= kShown; ++task) {
    const batch::TaskState& state = journal.state(task);
    if ((state.outcome != Outcome::kRunning && !is_failure(state.outcome)) || state.place < 0) continue;
    rows.push_back({std::to_string(state.id), std::string(outcome_name(state.outcome)),
                    state.outcome == Outcome::kRunning ? "" : std::to_string(state.status),
                    batch::why_it_failed(state), journal.place(state).host, journal.place(state).gpus,
                    journal.shown(task).substr(0, 200)});
  }
  std::string sharing;
  for (const auto& [host, text] : journal.sharing())
    sharing +=
        paragraph(printable(journal.sharing().size() > 1 ? sformat("On {}: {}", host, text) : text), "");
  return sformat("{}\n{}{}{}{}{}", batch_counts(journal), times_text(journal), sharing,
                 rows.size() > 1 ? "\n" + aligned(rows) + "\n" : "", grouped_failures(journal),
                 next_steps(journal));
}

std::string batch_summary(const Journal& journal, const batch::Ending& ending) {
  std::string text = batch_counts(journal) + ".\n";
  if (ending.ran == 0 && journal.unfinished() == 0 && journal.timing().ended == 0 &&
      journal.tasks().size() > 0)
    text += "The journal had nothing left to run; --fresh starts over.\n";
  if (ending.ran > 0) {
    text +=
        sformat("This node ran {} in {}, {}: {:.0f} an hour.\n", ending.ran, duration_text(ending.seconds),
                ending.most_at_once == 1 ? "one at a time" : sformat("up to {} at once", ending.most_at_once),
                ending.ran * 3600 / ending.seconds);
  }
  text += repeated_tasks(journal);
  if (ending.script_status)
    text += ending.reason.empty() ? sformat("The script failed with status {}.\n", *ending.script_status)
                                  : "The script did not get to its end.\n";
  if (!ending.findings.empty()) text += paragraph(batch::sharing_text(ending.findings), "");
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
    const Strings values = parameters_of(journal, task);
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
    for (const std::string& value : parameters_of(journal, task)) cells.push_back(parameter_cell(value));
    return join(cells, ",") + "\n";
  });
}

void batch_commands(const Journal& journal, const Writer& write) {
  write_rows(journal, "", write, [&](int task) {
    const batch::TaskState& state = journal.state(task);
    const std::string directory = journal.directory_of(task);
    const Strings remarks{sformat("task {}", state.id),
                          state.outcome == Outcome::kPending ? "" : std::string(outcome_name(state.outcome)),
                          sources::needs_text(journal.tasks().needs(task)),
                          directory.empty() ? "" : "in " + printable(directory)};
    return sformat("{}  # {}\n", journal.shown(task),
                   join(filtered(remarks, [](const std::string& remark) { return !remark.empty(); }), ", "));
  });
}

}  // namespace gpuseat::report
