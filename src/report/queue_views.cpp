#include "report/queue_views.h"

#include "ledger/turns.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using ledger::Entry;

enum Role { kHolder, kWaiter, kLaunch };

Role role_of(const Entry& entry) {
  if (entry.kind != ledger::Kind::kReservation) return kLaunch;
  return entry.stage == ledger::Stage::kHolding ? kHolder : kWaiter;
}

ledger::Entries requests_among(const ledger::Entries& entries) {
  return filtered(entries, [](const Entry& entry) { return role_of(entry) != kLaunch; });
}

std::string gpus_text(const Entry& entry) {
  if (entry.suspended) return entry.labels_of(entry.cards);
  if (role_of(entry) == kWaiter)
    return entry.part ? ledger::part_text(*entry.part) + " of any" : sformat("any {}", entry.count);
  return (entry.part ? ledger::part_text(*entry.part) + " of " : "") + entry.labels_of(entry.taken);
}

Json gpus_json(const Entry& entry) {
  Json gpus = Json::array();
  for (const std::string& card : entry.taken) {
    const std::string label = entry.labels_of({card});
    gpus.push_back({{"index", or_null(to_int(label.substr(0, label.find(':'))))}, {"card", card}});
  }
  return gpus;
}

Json part_json(const Entry& entry) {
  if (!entry.part) return {};
  const ledger::Part part = entry.taken.empty() ? *entry.part : entry.demand_on(entry.taken.front());
  return {{"fraction", part.fraction > 0 ? Json(part.fraction) : Json()},
          {"memory_mib", part.memory_mib > 0 ? Json(part.memory_mib) : Json()}};
}

double seconds_so_far(const Entry& entry) {
  return std::max(os::wall_time() - static_cast<double>(entry.since), 0.0);
}

}  // namespace

std::string queue_text(const ledger::Entries& entries) {
  if (entries.empty()) return "Nobody holds or waits for a GPU.\n";
  const ledger::Entries requests = requests_among(entries);
  const double now = os::wall_time();
  const auto starts = ledger::latest_starts(requests, now);
  std::vector<Strings> rows{
      {"ID", "USER", "PID", "STATE", "GPUS", "PRIORITY", "FOR", "LIMIT", "STARTS WITHIN", "COMMAND", "WHY"}};
  for (const Role role : {kHolder, kWaiter, kLaunch}) {
    for (const Entry& entry : entries) {
      if (role_of(entry) != role) continue;
      rows.push_back(
          {role == kLaunch ? "-" : entry.id, os::user_name(entry.user), std::to_string(entry.process.pid),
           entry.suspended ? "suspended" : std::array{"holds", "waits", "uses"}.at(role), gpus_text(entry),
           role == kLaunch ? "" : std::to_string(entry.priority), duration_text(seconds_so_far(entry)),
           entry.time_limit ? duration_text(*entry.time_limit) : "",
           starts.contains(entry.id) ? duration_text(starts.at(entry.id) - now) : "",
           std::string(trim(fitted(printable(ledger::command_of(entry)), 40))),
           role == kWaiter ? ledger::why_waiting(entry, requests) : ""});
    }
  }
  return aligned(rows);
}

std::string queue_json(const ledger::Entries& entries) {
  const ledger::Entries requests = requests_among(entries);
  const auto starts = ledger::latest_starts(requests, os::wall_time());
  Json document{
      {"schema", 1}, {"holders", Json::array()}, {"waiters", Json::array()}, {"launches", Json::array()}};
  for (const Entry& entry : entries) {
    const Role role = role_of(entry);
    Json json{{"id", entry.id},       {"user", os::user_name(entry.user)},
              {"uid", entry.user},    {"pid", entry.process.pid},
              {"since", entry.since}, {"command", ledger::command_of(entry)}};
    if (role != kLaunch)
      json.update({{"count", entry.count},
                   {"part", part_json(entry)},
                   {"priority", entry.priority},
                   {"time_limit_seconds", or_null(entry.time_limit)}});
    if (role == kWaiter) {
      json["reason"] = ledger::why_waiting(entry, requests);
      json["suspended"] = entry.suspended;
      json["estimated_start"] = starts.contains(entry.id) ? Json(std::llround(starts.at(entry.id))) : Json();
    } else {
      json.update({{"gpus", gpus_json(entry)}, {"cpus", entry.cpus.list()}});
    }
    document[std::array{"holders", "waiters", "launches"}.at(role)].push_back(json);
  }
  return dump(document);
}

}  // namespace gpuseat::report
