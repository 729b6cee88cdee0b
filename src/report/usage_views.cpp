#include "report/usage_views.h"

#include "os/process.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

double rounded_hours(double hours) { return std::round(hours * 1e7) / 1e7; }

Json usage_figures(const ledger::UsageRow& row) {
  return {{"gpu_hours", rounded_hours(row.hours)},
          {"busy_percent", row.busy() ? Json(std::round(row.busy().value_or(0) * 10) / 10) : Json()},
          {"idle_hours", row.busy() ? Json(rounded_hours(row.measured_hours - row.busy_hours)) : Json()},
          {"background_hours", rounded_hours(row.background_hours)},
          {"lent_hours", rounded_hours(row.lent_hours)}};
}

/// The columns that say what a row stands for.
Strings usage_subjects(const ledger::Usage& usage) {
  if (usage.grouping() == ledger::Grouping::kGpu) return {"gpu"};
  return usage.grouping() == ledger::Grouping::kJob ? Strings{"job", "user"} : Strings{"user"};
}

Json usage_rows(const ledger::Usage& usage) {
  std::map<uid_t, std::string> names;
  const Strings subjects = usage_subjects(usage);
  Json rows = Json::array();
  for (const ledger::UsageRow& row : usage.rows()) {
    const uid_t user = row.user.value_or(0);
    if (!names.contains(user)) names[user] = os::user_name(user);
    Json json;
    for (const std::string& subject : subjects) json[subject] = subject == "user" ? names[user] : row.name;
    json.update(usage_figures(row));
    rows.push_back(std::move(json));
  }
  return rows;
}

Strings usage_cells(const Json& row) {
  Strings cells;
  for (const auto& [key, value] : row.items()) {
    if (value.is_number()) {
      cells.push_back(key == "busy_percent" ? sformat("{:.0f}%", value.get<double>())
                                            : sformat("{:.2f}", value.get<double>()));
    } else {
      cells.push_back(value.is_null() ? "-" : printable(value.get<std::string>()));
    }
  }
  return cells;
}

}  // namespace

std::string usage_text(const ledger::Usage& usage) {
  if (usage.total().hours == 0)
    return sformat("Nobody has reserved a GPU in the last {}.\n",
                   duration_text(usage.until() - usage.since()));
  std::vector<Strings> lines{words(upper(join(usage_subjects(usage), " ")))};
  Strings total(lines.front().size());
  total.front() = "all";
  append(lines.front(), {"GPU-HOURS", "BUSY", "IDLE HOURS", "IN BACKGROUND", "LENT"});
  for (const Json& row : usage_rows(usage)) lines.push_back(usage_cells(row));
  append(total, usage_cells(usage_figures(usage.total())));
  lines.push_back(total);
  if (usage.total().background_hours + usage.total().lent_hours == 0) {
    for (Strings& line : lines) line.resize(line.size() - 2);
  }
  return aligned(lines);
}

std::string usage_json(const ledger::Usage& usage) {
  return dump({{"schema", 1},
               {"since", std::llround(usage.since())},
               {"until", std::llround(usage.until())},
               {"by", usage_subjects(usage).front()},
               {"total", usage_figures(usage.total())},
               {"rows", usage_rows(usage)}});
}

std::string usage_csv(const ledger::Usage& usage) {
  std::string text =
      join(usage_subjects(usage), ",") + ",gpu_hours,busy_percent,idle_hours,background_hours,lent_hours\n";
  for (const Json& row : usage_rows(usage)) {
    Strings cells;
    for (const Json& value : row) cells.push_back(csv_cell(value));
    text += join(cells, ",") + "\n";
  }
  return text;
}

}  // namespace gpuseat::report
