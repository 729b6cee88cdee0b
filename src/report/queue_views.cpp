#include "report/queue_views.h"

#include <pwd.h>

#include "ledger/turns.h"
#include "monitor/meters.h"
#include "report/json.h"
#include "report/table.h"

namespace gpuseat::report {
namespace {

using reserve::Request;

bool is_holder(const Request& request) { return request.stage == reserve::Stage::kHolding; }

std::string user_name(uid_t user) {
  const passwd* found = ::getpwuid(user);  // NOLINT(concurrency-mt-unsafe): one thread
  return found == nullptr ? std::to_string(user) : found->pw_name;
}

double seconds_so_far(const Request& request) {
  return std::max(monitor::wall_time() - static_cast<double>(request.since), 0.0);
}

}  // namespace

std::string queue_text(const std::vector<Request>& requests) {
  if (requests.empty()) return "Nobody holds or waits for a GPU.\n";
  std::vector<Strings> rows{
      {"ID", "USER", "PID", "STATE", "GPUS", "PRIORITY", "FOR", "LIMIT", "COMMAND", "WHY"}};
  for (const bool holders : {true, false}) {
    for (const Request& request : requests) {
      if (is_holder(request) != holders) continue;
      rows.push_back({request.id, user_name(request.user), std::to_string(request.process.pid),
                      holders ? "holds" : "waits",
                      holders ? request.labels_of(request.taken) : sformat("any {}", request.count),
                      std::to_string(request.priority), duration_text(seconds_so_far(request)),
                      request.time_limit ? duration_text(*request.time_limit) : "",
                      std::string(trim(fitted(printable(request.command), 40))),
                      holders ? "" : reserve::why_waiting(request, requests)});
    }
  }
  return aligned(rows);
}

std::string queue_json(const std::vector<Request>& requests) {
  Json document{{"schema", 1}, {"holders", Json::array()}, {"waiters", Json::array()}};
  for (const Request& request : requests) {
    Json json{{"id", request.id},          {"user", user_name(request.user)},
              {"uid", request.user},       {"pid", request.process.pid},
              {"count", request.count},    {"priority", request.priority},
              {"since", request.since},    {"time_limit_seconds", or_null(request.time_limit)},
              {"command", request.command}};
    if (is_holder(request)) {
      json["gpus"] = Json::array();
      for (const std::string& card : request.taken) {
        const std::string label = request.labels_of({card});
        json["gpus"].push_back(
            {{"index", or_null(to_int(label.substr(0, label.find(':'))))}, {"card", card}});
      }
    } else {
      json["reason"] = reserve::why_waiting(request, requests);
    }
    document[is_holder(request) ? "holders" : "waiters"].push_back(json);
  }
  return dump(document);
}

}  // namespace gpuseat::report
