#include "migrate/journal.h"

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"

namespace gpuseat::migrate {
namespace {

using record::Record;

class JournalConverter {
 public:
  explicit JournalConverter(std::function<std::uint64_t(std::uint64_t)> present_key)
      : present_key_(std::move(present_key)) {}

  /// Null for a line that needs no record, and nothing for a damaged one.
  std::optional<Record> convert(const std::string& line) {
    const Strings fields = words(line);
    const std::string event = fields.empty() ? "" : fields[0];
    if (event == "gpuseat-journal") return Record();
    if (event == "retry-failed") return Record{{"retry_failed", true}};
    if (fields.size() < 3) return std::nullopt;
    if (event == "sharing")
      return Record{{"sharing", join(Strings(fields.begin() + 2, fields.end()), " ")}, {"host", fields[1]}};
    if (event == "run" || event == "begin") {
      is_version_1_ = event == "begin";
      return Record{{"run", to_uint64(fields[1]).value_or(0)}, {"launch", fields[2]}};
    }
    const auto former = to_uint64(fields[1], 16);
    if (!former) return std::nullopt;
    const std::string key = sformat("{:016x}", is_version_1_ ? present_key_(*former) : *former);
    if (key != fields[1]) logs_[key] = fields[1].substr(std::max<std::size_t>(fields[1].size(), 6) - 6);
    if (event == "directory") return Record{{"directory", key}, {"hash", fields[2]}};
    return event == "start" ? start(key, fields) : event == "end" ? end(key, fields) : std::nullopt;
  }

  /// Release 0.1.0 numbered tasks by their places, so after an edit several had one id.
  [[nodiscard]] std::set<int> shared_ids() const { return shared_ids_; }
  [[nodiscard]] int highest_id() const { return highest_id_; }

 private:
  std::optional<Record> start(const std::string& key, const Strings& fields) {
    if (fields.size() < 6 || !to_int(fields[2]) || !to_uint64(fields[3])) return std::nullopt;
    const int id = to_int(fields[2]).value_or(0);
    highest_id_ = std::max(highest_id_, id);
    if (is_version_1_ && owners_.try_emplace(id, key).first->second != key) shared_ids_.insert(id);
    Record record{{"start", key},
                  {"id", id},
                  {"time", to_uint64(fields[3]).value_or(0)},
                  {"host", fields[4]},
                  {"gpus", fields[5] == "-" ? "" : fields[5]}};
    if (logs_.contains(key)) record["log"] = logs_.at(key);
    return record;
  }

  static std::optional<Record> end(const std::string& key, const Strings& fields) {
    if (fields.size() < 5 || !to_int(fields[3]) || !to_double(fields[4])) return std::nullopt;
    return Record{{"end", key},
                  {"state", fields[2]},
                  {"status", to_int(fields[3]).value_or(0)},
                  {"seconds", to_double(fields[4]).value_or(0)},
                  {"peak_mib", fields.size() > 5 ? to_int(fields[5]).value_or(0) : 0},
                  {"out_of_memory", fields.back() == "out-of-memory"}};
  }

  std::function<std::uint64_t(std::uint64_t)> present_key_;
  bool is_version_1_ = false;
  int highest_id_ = 0;
  std::map<int, std::string> owners_;
  std::set<int> shared_ids_;
  std::map<std::string, std::string> logs_;
};

}  // namespace

bool is_former_journal(const std::string& path) {
  std::string heading(18, '\0');
  std::ifstream(path).read(heading.data(), std::ssize(heading));
  return heading == "gpuseat-journal 1\n" || heading == "gpuseat-journal 2\n";
}

int convert_journal(const std::string& path, const std::function<std::uint64_t(std::uint64_t)>& present_key,
                    const std::function<void(const Record&)>& take) {
  JournalConverter converter(present_key);
  int damaged = 0;
  std::ifstream file(path);
  // A last line without its break was cut.
  for (std::string line; std::getline(file, line) && !file.eof();) {
    const auto record = converter.convert(line);
    damaged += record ? 0 : 1;
    if (record && !record->is_null()) take(*record);
  }
  if (const std::set<int> ids = converter.shared_ids(); !ids.empty()) take({{"shared_ids", ids}});
  take({{"plain_logs", converter.highest_id()}});
  return damaged;
}

}  // namespace gpuseat::migrate
