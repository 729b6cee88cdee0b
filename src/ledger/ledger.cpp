#include "ledger/ledger.h"

#include <fcntl.h>
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "base/error.h"
#include "os/files.h"
#include "os/range_lock.h"

namespace gpuseat::reserve {
namespace {

constexpr std::string_view kPrefix = "gpuseat-request-";
constexpr std::size_t kIdDigits = 8;
constexpr std::size_t kLargestFile = 4 * os::kMebibyte;
constexpr std::time_t kLongestBirth = 60;
constexpr mode_t kForEveryone = S_ISVTX | 0777;
constexpr const char* kNameAnother = "name another with GPUSEAT_RESERVE_DIR, the same for all users";

std::string file_name(const std::string& id) { return std::string(kPrefix) + id; }

bool is_id(std::string_view text) {
  return text.size() == kIdDigits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// By what all users see alike.
std::string usual_directory() {
  const auto status = os::file_status("/run/lock");
  const bool open_to_all = status && status->st_uid == 0 && (status->st_mode & kForEveryone) == kForEveryone;
  return os::real_path(open_to_all ? "/run/lock" : "/tmp");
}

/// Anyone who can read a file can take a read lock on it, so those mean nothing.
bool has_write_lock(const os::Descriptor& file) {
  struct flock lock {
    .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1
  };
  return ::fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool runs_as(const os::ProcessId& process, uid_t user) {
  const auto status = os::file_status(sformat("/proc/{}", process.pid));
  return status && status->st_uid == user && os::is_running(process);
}

}  // namespace

Ledger::Ledger(const std::string& directory)
    : path_(directory.empty() ? usual_directory() : os::absolute_path(directory)),
      boot_(trim(os::read_file("/proc/sys/kernel/random/boot_id").value_or(""))) {
  const auto pids = os::file_status("/proc/self/ns/pid");
  pid_space_ = std::to_string(pids ? pids->st_ino : 0);
  const auto refuse = [&](std::string_view why, const std::string& remedy = kNameAnother) {
    return Error(sformat("the directory for reservations, {}, {}", quoted(path_), why), remedy);
  };
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();  // or a link would be followed
  os::make_directories(path_.substr(0, path_.rfind('/') + 1));
  const bool made = ::mkdir(path_.c_str(), 0700) == 0;
  directory_ = os::Descriptor::open(path_, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  struct stat status {};
  if (!directory_ || ::fstat(directory_.get(), &status) != 0)
    throw refuse(errno == ELOOP || errno == ENOTDIR ? "is a link or a file"
                                                    : "cannot be opened: " + errno_text(errno));
  if (status.st_uid != 0 && status.st_uid != ::geteuid())
    throw refuse(sformat("belongs to another user (uid {}), who could remove your requests", status.st_uid),
                 "have root make it, with mode 1777");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (status.st_mode & S_ISVTX) == 0)
    throw refuse("lets others remove your requests", "make it sticky, with `chmod +t`");
  if (made && status.st_uid == 0) ::fchmod(directory_.get(), kForEveryone);
}

std::string Ledger::path_of(const std::string& id) const { return path_ + "/" + file_name(id); }

Strings Ledger::ids() const {
  Strings found;
  for (const std::string& name : os::list_directory(path_)) {
    if (name.starts_with(kPrefix) && is_id(name.substr(kPrefix.size())))
      found.push_back(name.substr(kPrefix.size()));
  }
  return found;
}

os::Descriptor Ledger::open(const std::string& id, int flags) const {
  return os::Descriptor(::openat(directory_.get(), file_name(id).c_str(),
                                 flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY, 0600));
}

std::optional<Request> Ledger::find(const std::string& id) const {
  const os::Descriptor file = is_id(id) ? open(id, O_RDONLY) : os::Descriptor();
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // In this order: a guard that dies after the lock was seen has written all that it ever will.
  const bool guarded = has_write_lock(file);
  auto request = parse_request(file.read_all(kLargestFile).value_or(""));
  if (!request || request->boot != boot_) return std::nullopt;
  request->id = id;
  request->user = status.st_uid;
  request->guarded = guarded;
  const bool counts = guarded || (request->stage == Stage::kHolding && request->pid_space == pid_space_ &&
                                  runs_as(request->process, status.st_uid));
  return counts ? request : std::nullopt;
}

std::vector<Request> Ledger::requests() const {
  std::vector<Request> found;
  for (const std::string& id : ids()) {
    if (auto request = find(id)) found.push_back(std::move(*request));
  }
  std::sort(found.begin(), found.end(), [](const Request& one, const Request& other) {
    return std::tie(other.priority, one.arrival, one.id) < std::tie(one.priority, other.arrival, other.id);
  });
  return found;
}

void Ledger::sweep() const {
  for (const std::string& id : ids()) {
    const os::Descriptor file = open(id, O_RDONLY);
    struct stat status {};
    if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid()) continue;
    // A file is locked before others may read it.
    const bool newborn =
        (status.st_mode & S_IROTH) == 0 && std::time(nullptr) - status.st_mtime < kLongestBirth;
    if (!newborn && !has_write_lock(file) && !find(id))
      ::unlinkat(directory_.get(), file_name(id).c_str(), 0);
  }
}

void Ledger::cancel(const std::string& id) const {
  const auto request = find(id);
  if (!request) throw Error(sformat("there is no request {}", quoted(id)), "see `gpuseat queue`");
  const os::Descriptor file = request->user == ::geteuid() ? open(id, O_WRONLY | O_APPEND) : os::Descriptor();
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid())
    throw Error(sformat("request {} is another user's (uid {})", id, request->user), "ask them to cancel it");
  if (!request->guarded)
    throw Error(sformat("the guard of request {} was killed", id),
                sformat("end its program, process {}, yourself", request->process.pid));
  if (!file.write_all(kCancelLine))
    throw Error(sformat("cannot write to {}: {}", path_of(id), errno_text(errno)), "free some space there");
}

Entry::Entry(const Ledger& ledger, Request request) : ledger_(ledger), request_(std::move(request)) {
  // A name that cannot be foreseen cannot be taken first.
  do {
    std::uint32_t number = 0;
    if (::getrandom(&number, sizeof(number), 0) < 0) break;
    request_.id = sformat("{:08x}", number);
    file_ = ledger.open(request_.id, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  } while (!file_ && errno == EEXIST);
  if (!file_ || !os::try_lock_byte(file_, 0))
    throw Error(sformat("cannot make a request in {}: {}", quoted(ledger.path_), errno_text(errno)),
                kNameAnother);
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  request_.user = ::geteuid();
  request_.boot = ledger.boot_;
  request_.pid_space = ledger.pid_space_;
  request_.arrival = now.tv_sec * 1000000000ULL + now.tv_nsec;
  request_.since = std::time(nullptr);
  write(opening_lines(request_));
  ::fchmod(file_.get(), 0644);
}

Entry::~Entry() { ::unlinkat(ledger_.directory_.get(), file_name(request_.id).c_str(), 0); }

void Entry::write(const std::string& text) const {
  if (file_.write_all(text)) return;
  throw Error(sformat("cannot write {}: {}", quoted(ledger_.path_of(request_.id)), errno_text(errno)),
              "free some space there");
}

void Entry::announce(Stage stage, const Strings& cards) {
  Request next = request_;
  next.stage = stage;
  next.taken = stage == Stage::kWaiting ? Strings() : cards;
  next.outsiders = stage == Stage::kWaiting ? cards : Strings();
  if (stage == Stage::kHolding) next.since = std::time(nullptr);
  if (next != request_) write(stage_line(next));
  request_ = next;
}

void Entry::touch() const { ::futimens(file_.get(), nullptr); }

}  // namespace gpuseat::reserve
