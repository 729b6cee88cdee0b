#include "ledger/history.h"

#include <fcntl.h>
#include <unistd.h>

#include "ledger/ledger.h"
#include "os/files.h"

namespace gpuseat::ledger {
namespace {

constexpr std::string_view kHistoryPrefix = "gpuseat-history-";
constexpr double kDaySeconds = 86400;
constexpr double kFileSeconds = 30 * kDaySeconds;
/// About a million tenures.
constexpr std::size_t kLargestHistory = 64 * os::kMebibyte;

std::string heading() { return sformat("gpuseat-history {} {}\n", kHistoryVersion, os::host_name()); }

/// Always of one length.
std::string changing_fields(const Tenure& tenure) {
  return sformat("{:014.3f} {}", tenure.end,
                 tenure.busy ? sformat("{:05.1f}", std::min(*tenure.busy, 100.0)) : "-----");
}

std::optional<struct stat> plain_file_status(const os::Descriptor& file) {
  struct stat status {};
  return file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) ? std::optional(status)
                                                                              : std::nullopt;
}

os::Descriptor open_history(const std::string& path, int flags) {
  return os::Descriptor::open(path, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
}

std::optional<Tenure> parse_tenure(std::string_view line) {
  const Strings fields = words(line);
  if (fields.size() < 6) return std::nullopt;
  const Tenure tenure{to_double(fields[2]).value_or(-1),
                      to_double(fields[0]).value_or(-1),
                      to_double(fields[1]),
                      to_double(fields[3]).value_or(-1),
                      fields[4],
                      fields[5]};
  const bool is_sound = tenure.start >= 0 && tenure.end >= tenure.start && tenure.end < 1e10 &&
                        tenure.fraction > 0 && tenure.fraction <= 1 && tenure.busy.value_or(0) >= 0 &&
                        tenure.busy.value_or(0) <= 100;
  return is_sound ? std::optional(tenure) : std::nullopt;
}

/// Returns how many lines are damaged.
int visit_tenures(std::string_view text, uid_t user, const std::function<void(const Tenure&)>& visit) {
  int damaged = 0;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    if (auto tenure = parse_tenure(text.substr(0, end))) {
      tenure->user = user;
      visit(*tenure);
    } else if (!trim(text.substr(0, end)).empty()) {
      ++damaged;
    }
  }
  return damaged;
}

}  // namespace

HistoryWriter::HistoryWriter(const std::string& directory, double now) {
  const std::string own = sformat("{}{}-{}-", kHistoryPrefix, ::geteuid(), digest(os::host_name()).substr(8));
  const std::string current = sformat("{}{:.0f}-", own, std::floor(now / kFileSeconds));
  std::string path;
  for (const std::string& name : os::list_directory(directory, own)) {
    const std::string candidate = sformat("{}/{}", directory, name);
    const auto status = plain_file_status(open_history(candidate, O_RDONLY));
    if (!status || status->st_uid != ::geteuid() || status->st_nlink != 1) continue;
    if (now - static_cast<double>(status->st_mtime) > kHistoryDays * kDaySeconds) ::unlink(candidate.c_str());
    // It has no heading until it may be read.
    if (name.starts_with(current) && (status->st_mode & S_IROTH) != 0) path = candidate;
  }
  if (path.empty()) {
    // With a name that nobody can take first.
    path = sformat("{}/{}{}", directory, current, random_id());
    const os::Descriptor fresh = open_history(path, O_WRONLY | O_CREAT | O_EXCL);
    // Cleaners of old files leave a sticky one alone.
    if (!fresh || !fresh.write_all(heading()) || ::fchmod(fresh.get(), S_ISVTX | 0644) != 0) return;
  }
  end_ = open_history(path, O_WRONLY | O_APPEND);
  anywhere_ = open_history(path, O_WRONLY);
}

std::optional<off_t> HistoryWriter::add(const Tenure& tenure) const {
  const std::string line =
      sformat("{} {:.3f} {:.4g} {} {}\n", changing_fields(tenure), tenure.start, tenure.fraction,
              join(words(tenure.gpu), "_"), join(words(tenure.job), "_"));
  const auto status = plain_file_status(end_);
  if (!status || status->st_size + line.size() > kLargestHistory || !end_.write_all(line))
    return std::nullopt;
  return ::lseek(end_.get(), 0, SEEK_CUR) - static_cast<off_t>(line.size());
}

void HistoryWriter::update(off_t place, const Tenure& tenure) const {
  if (::lseek(anywhere_.get(), place, SEEK_SET) == place)
    static_cast<void>(anywhere_.write_all(changing_fields(tenure)));
}

Strings read_history(const std::string& directory, double since,
                     const std::function<void(const Tenure&)>& visit) {
  Strings problems;
  for (const std::string& name : os::list_directory(directory, kHistoryPrefix)) {
    const std::string path = sformat("{}/{}", directory, name);
    const os::Descriptor file = open_history(path, O_RDONLY);
    const auto status = plain_file_status(file);
    if (!status || static_cast<double>(status->st_mtime) + 1 < since) continue;
    const std::string text = file.read_all(kLargestHistory).value_or("");
    const std::size_t body = text.find('\n') + 1;
    const Strings head = words(std::string_view(text).substr(0, body));
    if (head.size() != 3 || head[0] != "gpuseat-history" || to_int(head[1]) != kHistoryVersion) {
      problems.push_back(sformat("{} is not a history that this release reads", quoted(path)));
    } else if (head[2] == os::host_name()) {
      const int damaged =
          visit_tenures(std::string_view(text).substr(body), status->st_uid, [&](const Tenure& tenure) {
            if (tenure.end > since) visit(tenure);
          });
      if (damaged > 0)
        problems.push_back(sformat("{} has {}", quoted(path), counted(damaged, "damaged line")));
    }
  }
  return problems;
}

}  // namespace gpuseat::ledger
