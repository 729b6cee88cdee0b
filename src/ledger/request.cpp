#include "ledger/request.h"

#include <cctype>
#include <map>

#include "config/options.h"

namespace gpuseat::reserve {
namespace {

constexpr std::size_t kLongestCommand = 200;

void apply_stage(Request& request, const Strings& fields) {
  const Strings cards = fields.size() > 2 ? split(fields[2], ',') : Strings();
  const int stage = position<std::string>({"waiting", "taking", "holding"}, fields.empty() ? "" : fields[0]);
  if (stage < 0 || fields.size() < 2 || length(cards) > kMostGpus) return;
  request.stage = static_cast<Stage>(stage);
  request.since = to_uint64(fields[1]).value_or(0);
  request.taken = request.stage == Stage::kWaiting ? Strings() : cards;
  request.outsiders = request.stage == Stage::kWaiting ? cards : Strings();
}

}  // namespace

std::string Request::labels_of(const Strings& some) const {
  Strings found;
  for (int i = 0; i < length(cards); ++i) {
    if (holds(some, cards[i])) found.push_back(labels[i]);
  }
  return join(found, ",");
}

std::string opening_lines(const Request& request) {
  std::string command = request.command.substr(0, kLongestCommand);
  std::replace_if(
      command.begin(), command.end(), [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return sformat(
      "gpuseat-request {}\nboot {}\npid-space {}\npid {}\nstarted {}\narrival {}\npriority {}\ncount "
      "{}\ncards {}\n"
      "labels {}\nwithin {}\ntime-limit {}\ncommand {}\n{}",
      kRequestVersion, request.boot, request.pid_space, request.process.pid, request.process.started,
      request.arrival, request.priority, request.count, join(request.cards, ","), join(request.labels, ","),
      join(request.within, ","), request.time_limit ? sformat("{}", *request.time_limit) : "", command,
      stage_line(request));
}

std::string stage_line(const Request& request) {
  return sformat("stage {} {} {}\n",
                 std::array{"waiting", "taking", "holding"}.at(static_cast<std::size_t>(request.stage)),
                 request.since,
                 join(request.stage == Stage::kWaiting ? request.outsiders : request.taken, ","));
}

std::optional<Request> parse_request(std::string_view text) {
  Request request;
  std::map<std::string, std::string> values;
  // A last line without its end is still being written.
  for (const std::string& line : split(text.substr(0, text.rfind('\n') + 1), '\n')) {
    const std::string key = line.substr(0, line.find(' '));
    values[key] = trim(std::string_view(line).substr(key.size()));
    if (key == "stage") apply_stage(request, words(values[key]));
  }
  const auto arrival = to_uint64(values["arrival"]);
  request.cards = split(values["cards"], ',');
  request.labels = split(values["labels"], ',');
  request.count = to_int(values["count"]).value_or(0);
  if (to_int(values["gpuseat-request"]) < 1 || !values.contains("stage") || !arrival || request.count < 1 ||
      request.count > length(request.cards) || length(request.cards) > kMostGpus ||
      request.labels.size() != request.cards.size()) {
    return std::nullopt;
  }
  request.boot = values["boot"];
  request.pid_space = values["pid-space"];
  request.process = {to_int(values["pid"]).value_or(0), to_uint64(values["started"]).value_or(0)};
  request.arrival = *arrival;
  request.priority = std::clamp(to_int(values["priority"]).value_or(0), -kMostPriority, kMostPriority);
  request.within = split(values["within"], ',');
  request.time_limit = to_double(values["time-limit"]);
  request.command = values["command"];
  request.cancelled = values.contains("cancel");
  return request;
}

}  // namespace gpuseat::reserve
