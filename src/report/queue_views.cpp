#include "report/queue_views.h"

#include "ledger/turns.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using ledger::Entry;

enum QueueRole { kHolder, kWaiter, kLaunch };

QueueRole role_of(const Entry& entry) {
  if (entry.kind != ledger::Kind::kReservation) return kLaunch;
  return entry.stage == ledger::Stage::kHolding ? kHolder : kWaiter;
}

ledger::Entries requests_among(const ledger::Entries& entries) {
  return filtered(ledger::front_of(entries), [](const Entry& entry) { return role_of(entry) != kLaunch; });
}

JobLabel label_of(const Entry& entry, const JobLabels& labels) {
  const auto found = labels.find(entry.id);
  return found == labels.end() ? JobLabel{"", ledger::command_of(entry)} : found->second;
}

std::string gpus_text(const Entry& entry) {
  if (entry.count == 0) return "none";
  if (entry.suspended || entry.parked) return entry.labels_of(entry.cards);
  if (role_of(entry) == kWaiter && entry.most > entry.count)
    return sformat("any {}-{}", entry.count, entry.most);
  if (role_of(entry) == kWaiter)
    return entry.part ? ledger::part_text(*entry.part) + " of any" : sformat("any {}", entry.count);
  return (entry.part ? ledger::part_text(*entry.part) + " of " : "") + entry.labels_of(entry.taken);
}

std::string state_text(const Entry& entry) {
  if (entry.suspended || entry.parked) return entry.suspended ? "suspended" : "parked";
  if (entry.loan != ledger::Loan::kNone) return entry.loan == ledger::Loan::kLent ? "lends" : "offers";
  return std::array{"holds", "waits", "uses"}.at(role_of(entry));
}

std::string loan_text(const Entry& entry) {
  const double seconds = entry.seconds_lent(os::wall_time());
  return seconds > 0 ? sformat("lent for {} so far", duration_text(seconds)) : "";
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
  const admit::Part part = entry.taken.empty() ? *entry.part : entry.demand_on(entry.taken.front());
  return {{"fraction", part.fraction > 0 ? Json(part.fraction) : Json()},
          {"memory_mib", part.memory_mib > 0 ? Json(part.memory_mib) : Json()}};
}

/// A queue has thousands of entries, and each look-up may ask a server.
const std::string& owner_name(uid_t user) {
  static std::map<uid_t, std::string> names;
  if (!names.contains(user)) names[user] = os::user_name(user);
  return names[user];
}

double seconds_so_far(const Entry& entry) {
  return std::max(os::wall_time() - static_cast<double>(entry.since), 0.0);
}

}  // namespace

std::string queue_text(const ledger::Entries& entries, const JobLabels& labels,
                       const reserve::Outsiders& outsiders) {
  if (entries.empty() && outsiders.empty()) return "Nobody holds or waits for a GPU.\n";
  const ledger::Entries requests = requests_among(entries);
  const double now = os::wall_time();
  const auto starts = ledger::latest_starts(requests, now);
  std::vector<Strings> rows{{"ID", "NAME", "USER", "PID", "STATE", "GPUS", "PRIORITY", "FOR", "LIMIT",
                             "STARTS WITHIN", "COMMAND", "WHY"}};
  for (const QueueRole role : {kHolder, kWaiter, kLaunch}) {
    for (const Entry& entry : entries) {
      if (role_of(entry) != role) continue;
      const JobLabel label = label_of(entry, labels);
      rows.push_back({role == kLaunch ? "-" : entry.id, printable(label.name), owner_name(entry.user),
                      std::to_string(entry.process.pid), state_text(entry), gpus_text(entry),
                      role == kLaunch    ? ""
                      : entry.background ? "background"
                                         : std::to_string(entry.priority),
                      duration_text(seconds_so_far(entry)),
                      entry.time_limit ? duration_text(*entry.time_limit) : "",
                      starts.contains(entry.id) ? duration_text(starts.at(entry.id) - now) : "",
                      std::string(trim(fitted(printable(label.command), 40))),
                      role == kWaiter ? ledger::why_waiting(entry, requests) : loan_text(entry)});
    }
  }
  for (const reserve::Outsider& outsider : outsiders) {
    const std::string memory = outsider.memory_mib ? sformat("has {:.0f} MiB", *outsider.memory_mib) : "runs";
    rows.push_back({"-", "", outsider.user ? owner_name(*outsider.user) : "", std::to_string(outsider.pid),
                    "blocks", outsider.gpu.label(), "", "", "", "",
                    std::string(trim(fitted(printable(outsider.command), 40))),
                    memory + " without a reservation"});
  }
  return aligned(rows);
}

std::string queue_json(const ledger::Entries& entries, const JobLabels& labels,
                       const reserve::Outsiders& outsiders) {
  const ledger::Entries requests = requests_among(entries);
  const auto starts = ledger::latest_starts(requests, os::wall_time());
  Json document{{"schema", 1},
                {"holders", Json::array()},
                {"waiters", Json::array()},
                {"launches", Json::array()},
                {"outsiders", Json::array()}};
  for (const Entry& entry : entries) {
    const QueueRole role = role_of(entry);
    const JobLabel label = label_of(entry, labels);
    Json json{{"id", entry.id},
              {"user", owner_name(entry.user)},
              {"uid", entry.user},
              {"pid", entry.process.pid},
              {"since", entry.since},
              {"command", label.command},
              {"name", text_or_null(label.name)}};
    if (role != kLaunch)
      json.update({{"count", entry.count},
                   {"most", std::max(entry.most, entry.count)},
                   {"part", part_json(entry)},
                   {"priority", entry.priority},
                   {"background", entry.background},
                   {"time_limit_seconds", or_null(entry.time_limit)}});
    if (role == kHolder)
      json.update({{"offered", entry.loan == ledger::Loan::kOffered},
                   {"lent", entry.loan == ledger::Loan::kLent},
                   {"lent_seconds", entry.seconds_lent(os::wall_time())}});
    if (role == kWaiter) {
      json["parked"] = entry.parked;
      json["reason"] = ledger::why_waiting(entry, requests);
      json["suspended"] = entry.suspended;
      json["estimated_start"] = starts.contains(entry.id) ? Json(std::llround(starts.at(entry.id))) : Json();
    } else {
      json.update({{"gpus", gpus_json(entry)}, {"cpus", entry.cpus.list()}});
    }
    document[std::array{"holders", "waiters", "launches"}.at(role)].push_back(json);
  }
  for (const reserve::Outsider& outsider : outsiders) {
    document["outsiders"].push_back({{"user", outsider.user ? Json(owner_name(*outsider.user)) : Json()},
                                     {"uid", or_null(outsider.user)},
                                     {"pid", outsider.pid},
                                     {"command", outsider.command},
                                     {"gpu", {{"index", outsider.gpu.index}, {"card", outsider.card}}},
                                     {"memory_mib", or_null(outsider.memory_mib)}});
  }
  return dump(document);
}

}  // namespace gpuseat::report
