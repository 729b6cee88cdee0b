#include "migrate/job.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace gpuseat::migrate {

using record::Record;

std::vector<Record> convert_job(
    std::string_view text, const std::function<bool(const std::string& boot, const os::ProcessId&)>& runs) {
  Record job{{"event", "submitted"}};
  std::vector<Record> records(1);
  bool is_open = true;
  bool has_process = false;
  // Fields of KEY VALUE, each ended by a NUL.
  for (std::size_t end = 0; (end = text.find('\0')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    const std::string key(text.substr(0, std::min(text.find(' '), end)));
    const std::string value(text.substr(0, end).substr(std::min(key.size() + 1, end)));
    Strings values = words(value);
    values.resize(3);
    const double time = to_double(values[0]).value_or(0);
    if (key == "submitted") job["time"] = time;
    if (key == "directory" || key == "command") job[key] = value;
    if (key == "umask") job[key] = to_int(value, 8).value_or(0077);
    if (key == "after") job[key].push_back(value);
    if (key == "argument" || key == "variable") job[key + "s"].push_back(value);
    if (key == "queued") {
      is_open = true;
      has_process = runs(values[0], {to_int(values[1]).value_or(0), to_uint64(values[2]).value_or(0)});
      records.push_back({{"event", key}});
    } else if (key == "started") {
      records.push_back({{"event", key}, {"time", time}, {"gpus", values[1]}});
    } else if (key == "ended") {
      is_open = false;
      records.push_back({{"event", key}, {"time", time}, {"state", values[1]}});
      if (const auto status = to_int(values[2])) records.back()["status"] = *status;
    }
  }
  if (!job.contains("command")) return {};
  records.front() = job;
  if (is_open && !has_process) records.push_back({{"event", "ended"}, {"state", "interrupted"}});
  return records;
}

}  // namespace gpuseat::migrate
