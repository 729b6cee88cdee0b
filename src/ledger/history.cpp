#include "ledger/history.h"

#include <fcntl.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "ledger/ledger.h"
#include "migrate/history.h"
#include "os/files.h"

namespace gpuseat::ledger {
namespace {

using record::Log;
using record::Record;

constexpr record::Format kHistoryFormat{"gpuseat-history", 2, "ask its owner"};
constexpr std::string_view kHistoryPrefix = "gpuseat-history-";
constexpr std::string_view kRunningWord = "running-";
constexpr double kDaySeconds = 86400;
constexpr double kFileSeconds = 30 * kDaySeconds;
/// About half a million tenures.
constexpr off_t kLargestHistory = 64 * os::kMebibyte;
/// Anyone can put anything into the directory.
constexpr int kWarily = O_NOFOLLOW | O_NONBLOCK;

std::optional<struct stat> plain_file_status(const os::Descriptor& file) {
  struct stat status {};
  return file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) ? std::optional(status)
                                                                              : std::nullopt;
}

std::string own_history_prefix() {
  return sformat("{}{}-{}-", kHistoryPrefix, ::geteuid(), digest(os::host_name()).substr(8));
}

const std::string& boot_mark() {
  static const std::string mark = boot_id().substr(0, 8);
  return mark;
}

Record record_of(const Tenure& tenure) {
  const auto rounded = [](double value, double parts) { return std::round(value * parts) / parts; };
  Record record{{"end", std::floor(tenure.end * 1e3) / 1e3},
                {"seconds", rounded(tenure.end - tenure.start, 1e3)},
                {"fraction", rounded(tenure.fraction, 1e6)},
                {"gpu", tenure.gpu},
                {"job", tenure.job},
                {"id", tenure.id},
                {"boot", boot_mark()}};
  if (tenure.background) record["background"] = true;
  if (tenure.lent_seconds > 0) record["lent"] = rounded(tenure.lent_seconds, 1e3);
  if (tenure.busy) record["busy"] = rounded(std::min(*tenure.busy, 100.0), 10);
  return record;
}

std::optional<Tenure> tenure_of(const Record& record) {
  Tenure tenure{.end = record.at("end"),
                .fraction = record.at("fraction"),
                .gpu = record.at("gpu"),
                .job = record.at("job"),
                .id = record.value("id", ""),
                .boot = record.value("boot", ""),
                .background = record.value("background", false),
                .lent_seconds = record.value("lent", 0.0)};
  tenure.start = tenure.end - record.at("seconds").get<double>();
  if (record.contains("busy")) tenure.busy = record["busy"].get<double>();
  const bool is_sound = tenure.start >= 0 && tenure.end >= tenure.start && tenure.end < 1e10 &&
                        tenure.fraction > 0 && tenure.fraction <= 1 && tenure.busy.value_or(0) >= 0 &&
                        tenure.busy.value_or(0) <= 100;
  return is_sound ? std::optional(tenure) : std::nullopt;
}

Log begin_history(const std::string& path, const Tenure& first) {
  Log log =
      Log::create(path, kHistoryFormat, std::vector<Record>{{{"host", os::host_name()}}, record_of(first)});
  // Cleaners of old files leave a sticky one alone.
  ::fchmod(log.file().get(), S_ISVTX | 0644);
  return log;
}

/// Also removes this user's files that are older than kHistoryDays.
void add_to_month(const std::string& directory, const Tenure& tenure) {
  const std::string own = own_history_prefix();
  const std::string current =
      sformat("{}v{}-{:.0f}-", own, kHistoryFormat.version, std::floor(tenure.end / kFileSeconds));
  std::string path;
  for (const std::string& name : os::list_directory(directory, own)) {
    const std::string candidate = sformat("{}/{}", directory, name);
    const auto status = plain_file_status(os::Descriptor::open(candidate, O_RDONLY | kWarily));
    if (!status || status->st_uid != ::geteuid() || status->st_nlink != 1) continue;
    if (tenure.end - static_cast<double>(status->st_mtime) > kHistoryDays * kDaySeconds) {
      ::unlink(candidate.c_str());
    } else if (name.starts_with(current) && (status->st_mode & S_IROTH) != 0 &&
               status->st_size < kLargestHistory / 2) {
      path = candidate;
    }
  }
  if (auto log = path.empty() ? std::nullopt : Log::open(path, kHistoryFormat, O_RDWR | kWarily))
    return log->append(record_of(tenure));
  // With a name that nobody can take first.
  begin_history(sformat("{}/{}{}", directory, current, random_id()), tenure);
}

/// Returns how many lines are damaged.
int read_history_file(const std::string& path, double since,
                      const std::function<void(const Tenure&, const std::string& host)>& visit) {
  const os::Descriptor file = os::Descriptor::open(path, O_RDONLY | kWarily);
  const auto status = plain_file_status(file);
  if (!status || static_cast<double>(status->st_mtime) + 1 < since) return 0;
  if (status->st_size > kLargestHistory) throw Error(quoted(path) + " is too large", "ask its owner");
  std::string host;
  const auto take = [&](const Record& record) {
    if (record.contains("host")) {
      host = record["host"];
      return true;
    }
    auto tenure = tenure_of(record);
    if (tenure) tenure->user = status->st_uid;
    if (tenure && tenure->end > since) visit(*tenure, host);
    return tenure.has_value();
  };
  if (const std::string start = file.read_all(0).value_or(""); start.starts_with(migrate::kHistoryV1Heading))
    return migrate::convert_history(start + file.read_all(kLargestHistory).value_or(""), take);
  auto log = Log::open(path, kHistoryFormat, O_RDONLY | kWarily);
  if (log) log->read(take);
  return log ? log->damaged() : 0;
}

}  // namespace

void HistoryWriter::add_running(const Tenure& tenure) {
  try {
    if (running_) {
      running_->append(record_of(tenure));
    } else {
      running_path_ = sformat("{}/{}{}{}", directory_, own_history_prefix(), kRunningWord, random_id());
      running_ = begin_history(running_path_, tenure);
    }
    running_ids_.insert(tenure.id);
  } catch (const Error&) {
    return;  // the next one says all that this did
  }
}

void HistoryWriter::add_ended(const Tenure& tenure) {
  try {
    add_to_month(directory_, tenure);
  } catch (const Error&) {
    return add_running(tenure);
  }
  running_ids_.erase(tenure.id);
  if (!running_ || !running_ids_.empty()) return;
  ::unlink(running_path_.c_str());
  running_.reset();
}

Strings read_history(const std::string& directory, double since,
                     const std::function<void(const Tenure&)>& visit) {
  Strings problems;
  const std::string own_host = os::host_name();
  std::set<std::string> own_boots{boot_mark()};
  std::vector<std::pair<Tenure, std::string>> of_other_names;
  const auto count = [&](const Tenure& tenure, const std::string& host) {
    if (host != own_host) return static_cast<void>(of_other_names.emplace_back(tenure, host));
    if (!tenure.boot.empty()) own_boots.insert(tenure.boot);
    visit(tenure);
  };
  std::map<std::pair<uid_t, std::string>, std::pair<Tenure, std::string>> running;
  // The running ones first, since they may end meanwhile.
  for (const bool of_running : {true, false}) {
    const auto take = [&](const Tenure& tenure, const std::string& host) {
      if (of_running) return static_cast<void>(running[{tenure.user, tenure.id}] = {tenure, host});
      running.erase({tenure.user, tenure.id});
      count(tenure, host);
    };
    for (const std::string& name : os::list_directory(directory, kHistoryPrefix)) {
      const std::string path = sformat("{}/{}", directory, name);
      try {
        if (const int damaged =
                contains(name, kRunningWord) == of_running ? read_history_file(path, since, take) : 0)
          problems.push_back(sformat("{} has {}", quoted(path), counted(damaged, "damaged line")));
      } catch (const Error& error) {
        problems.push_back(error.cause());
      }
    }
  }
  for (const auto& [key, last] : running) count(last.first, last.second);
  Strings left_out;
  for (const auto& [tenure, host] : of_other_names) {
    if (own_boots.contains(tenure.boot)) visit(tenure);
    if (!own_boots.contains(tenure.boot)) intern(left_out, quoted(host));
  }
  if (!left_out.empty())
    problems.push_back(sformat("the records of host {} are left out, since that may be another machine",
                               join(left_out, ", ")));
  return problems;
}

}  // namespace gpuseat::ledger
