#include "ledger/backlog.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "os/files.h"
#include "os/range_lock.h"

namespace gpuseat::ledger {
namespace {

constexpr record::Format kBacklogFormat{"gpuseat-backlog", 1, "free some space there"};
constexpr std::string_view kBacklogLinkPrefix = "gpuseat-backlog-";
constexpr std::string_view kBacklogFilePrefix = "gpuseat-jobs-";
constexpr off_t kLargestBacklog = 1024 * os::kMebibyte;

std::string link_target(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::read_symlink(path, ignored);
}

/// It counts while its writer has a lock on it.
std::optional<record::Log> open_backlog(const std::string& path) {
  try {
    const auto status = os::file_status(path);
    if (!status || !S_ISREG(status->st_mode) || status->st_size > kLargestBacklog) return std::nullopt;
    auto log = record::Log::open(path, kBacklogFormat, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    return log && os::is_byte_locked(log->file(), 0) ? std::move(log) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// What a kill or a reboot has left of this user's.
void sweep_backlogs(const std::string& directory, std::string_view prefix) {
  for (const std::string& name : os::list_directory(directory, prefix)) {
    const std::string path = sformat("{}/{}", directory, name);
    // A file is locked before others may read it.
    if (struct stat status{}; ::lstat(path.c_str(), &status) == 0 && status.st_uid == ::geteuid() &&
                              (status.st_mode & S_IROTH) != 0 &&
                              !open_backlog(S_ISLNK(status.st_mode) ? link_target(path) : path))
      ::unlink(path.c_str());
  }
}

}  // namespace

Backlog::Backlog(const Ledger& ledger, const std::string& directory)
    : path_(sformat("{}/{}{}", directory, kBacklogFilePrefix, id_)),
      link_(sformat("{}/{}{}", ledger.path(), kBacklogLinkPrefix, id_)),
      log_(record::Log::create(path_, kBacklogFormat)) {
  sweep_backlogs(ledger.path(), kBacklogLinkPrefix);
  sweep_backlogs(directory, kBacklogFilePrefix);
  // Cleaners of old files leave a sticky one alone.
  if (os::try_lock_bytes(log_.file(), 0, 1) && ::fchmod(log_.file().get(), S_ISVTX | 0644) == 0 &&
      ::symlink(path_.c_str(), link_.c_str()) == 0)
    return;
  const std::string reason = errno_text(errno);
  ::unlink(path_.c_str());
  throw Error(sformat("cannot make {}: {}", quoted(link_), reason), std::string(kBacklogFormat.remedy));
}

Backlog::~Backlog() {
  ::unlink(link_.c_str());
  ::unlink(path_.c_str());
}

void Backlog::put(const Entry& job) {
  log_.append({{"id", job.id}, {"request", entry_text(job)}});
  ++records_;
}

void Backlog::remove(const std::string& id) {
  log_.append({{"id", id}});
  ++records_;
}

bool Backlog::needs_renewal(std::size_t waiting) const {
  return records_ > 1000 + 4 * waiting || link_target(link_) != path_ || !os::exists(path_);
}

Entries read_backlogs(const Ledger& ledger) {
  Entries jobs;
  for (const std::string& name : os::list_directory(ledger.path(), kBacklogLinkPrefix)) {
    auto log = open_backlog(link_target(sformat("{}/{}", ledger.path(), name)));
    struct stat status {};
    if (!log || ::fstat(log->file().get(), &status) != 0) continue;
    std::map<std::string, std::string> requests;
    log->read([&](const record::Record& record) {
      requests[record.at("id")] = record.value("request", "");
      return true;
    });
    for (const auto& [id, text] : requests) {
      auto job = parse_entry(text);
      if (!job || !is_id(id) || !job->is_queued_job || job->stage != Stage::kWaiting) continue;
      job->id = id;
      job->user = status.st_uid;
      jobs.push_back(std::move(*job));
    }
  }
  return jobs;
}

}  // namespace gpuseat::ledger
