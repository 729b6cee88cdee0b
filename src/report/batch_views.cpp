#include "report/batch_views.h"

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

Json task_json(const Journal& journal, int task) {
  const batch::TaskState& state = journal.state(task);
  const bool began = state.place >= 0;
  const bool ended = batch::is_final(state.outcome);
  return {{"id", task + 1},
          {"command", journal.tasks().shown(task)},
          {"input", journal.tasks().has_inputs() ? Json(journal.tasks().text(task)) : Json()},
          {"state", batch::outcome_name(state.outcome)},
          {"status", ended ? Json(state.status) : Json()},
          {"seconds", ended ? Json(std::round(state.seconds * 1000.0) / 1000) : Json()},
          {"attempts", state.attempts},
          {"started", began ? Json(state.started) : Json()},
          {"host", began ? Json(journal.place(state).host) : Json()},
          {"gpus", began ? text_or_null(journal.place(state).gpus) : Json()},
          {"log", began ? Json(journal.log_path(task, state.id)) : Json()}};
}

void write_rows(const Journal& journal, std::string text, const Writer& write,
                const std::function<std::string(int)>& row) {
  for (int task = 0; task < journal.tasks().size(); ++task) {
    text += row(task);
    if (text.size() > 65536) write(std::exchange(text, ""));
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
  std::vector<Strings> rows{{"TASK", "STATE", "STATUS", "HOST", "GPU", "COMMAND"}};
  for (int task = 0; task < journal.tasks().size() && length(rows) <= kShown; ++task) {
    const batch::TaskState& state = journal.state(task);
    if ((state.outcome != Outcome::kRunning && !batch::is_failure(state.outcome)) || state.place < 0)
      continue;
    rows.push_back({std::to_string(task + 1), std::string(batch::outcome_name(state.outcome)),
                    state.outcome == Outcome::kRunning ? "" : std::to_string(state.status),
                    journal.place(state).host, journal.place(state).gpus,
                    journal.tasks().shown(task).substr(0, 200)});
  }
  return sformat("{}\n{}{}", batch_counts(journal), rows.size() > 1 ? "\n" + aligned(rows) + "\n" : "",
                 next_steps(journal));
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
  if (!ending.reason.empty() && finished(journal) < journal.tasks().size())
    text += sformat("It ended early because of {}.\n", ending.reason);
  return text + next_steps(journal);
}

void batch_json(const Journal& journal, const Writer& write) {
  const int total = journal.tasks().size();
  const int running = journal.count(Outcome::kRunning);
  const std::string head = sformat(
      R"({{"schema":1,"total":{},"done":{},"failed":{},"running":{},"pending":{},"tasks":[)"
      "\n",
      total, journal.count(Outcome::kDone), journal.failures(), running, total - finished(journal) - running);
  write_rows(journal, head, write,
             [&](int task) { return (task > 0 ? "," : " ") + dump(task_json(journal, task), -1); });
  write("]}\n");
}

void batch_csv(const Journal& journal, const Writer& write) {
  write_rows(journal, "id,command,input,state,status,seconds,attempts,started,host,gpus,log\n", write,
             [&](int task) {
               Strings cells;
               for (const Json& value : task_json(journal, task)) cells.push_back(csv_cell(value));
               return join(cells, ",") + "\n";
             });
}

}  // namespace gpuseat::report
