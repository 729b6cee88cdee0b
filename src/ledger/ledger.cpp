#include "ledger/ledger.h"

#include <fcntl.h>
#include <sys/random.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstring>
#include <ctime>
#include <set>

#include "base/error.h"
#include "ledger/backlog.h"
#include "ledger/tally.h"
#include "os/files.h"
#include "os/range_lock.h"

namespace gpuseat::ledger {
namespace {

constexpr std::string_view kRequestPrefix = "gpuseat-request-";
constexpr std::string_view kPlacePrefix = "gpuseat-waits-";
constexpr std::string_view kLaunchPrefix = "gpuseat-launch-";
constexpr std::size_t kIdDigits = 8;
constexpr std::size_t kLargestFile = 4 * os::kMebibyte;
constexpr std::size_t kLongestCommand = 4 * os::kMebibyte;
constexpr std::size_t kLongestShown = 300;
constexpr std::time_t kLongestBirth = 60;
/// How long a launch's choice is kept for ranks that have not come, after the others have ended.
constexpr std::time_t kLatestRank = 600;
/// Where several nodes share the directory, another's launches look like those from before a reboot.
constexpr std::time_t kLongestForeign = 86400;
constexpr mode_t kForEveryone = S_ISVTX | 0777;
constexpr const char* kNameAnother = "name another with GPUSEAT_RESERVE_DIR, the same for all users";

std::string launch_name(const std::string& id) { return std::string(kLaunchPrefix) + id; }
std::string id_in_place(const std::string& place) { return place.substr(place.size() - kIdDigits); }

std::string place_name(const Entry& request) {
  return sformat("{}{:04}-{:016x}-{:08x}-{}", kPlacePrefix, kMostPriority - request.precedence(),
                 request.arrival, request.user, request.id);
}

/// It refers to the name.
Turn turn_in_place(std::string_view place) {
  const auto field = [&](std::size_t digits, int base) {
    const std::uint64_t number = to_uint64(place.substr(0, digits), base).value_or(0);
    place.remove_prefix(std::min(digits + 1, place.size()));
    return number;
  };
  place.remove_prefix(kPlacePrefix.size());
  const int precedence = kMostPriority - static_cast<int>(field(4, 10));
  const std::uint64_t arrival = field(16, 16);
  const auto user = static_cast<uid_t>(field(8, 16));
  return {precedence, user, arrival, place};
}

/// By what all users see alike.
std::string usual_directory() {
  const auto status = os::file_status("/run/lock");
  const bool open_to_all = status && status->st_uid == 0 && (status->st_mode & kForEveryone) == kForEveryone;
  return os::real_path(open_to_all ? "/run/lock" : "/tmp");
}

/// Anyone who can read a file can take a read lock on it, so those mean nothing.
bool has_write_lock(const os::Descriptor& file) { return os::is_byte_locked(file, 0); }

bool runs_as(const os::ProcessId& process, uid_t user) {
  const auto status = os::file_status(sformat("/proc/{}", process.pid));
  return status && status->st_uid == user && os::is_running(process);
}

std::optional<struct stat> status_if_of(uid_t user, const os::Descriptor& file) {
  struct stat status {};
  return file && ::fstat(file.get(), &status) == 0 && status.st_uid == user ? std::optional(status)
                                                                            : std::nullopt;
}

std::optional<struct stat> own_status(const os::Descriptor& file) { return status_if_of(::geteuid(), file); }

std::time_t age_of(const Entry& entry) { return std::time(nullptr) - static_cast<std::time_t>(entry.since); }

}  // namespace

bool is_id(std::string_view text) {
  return text.size() == kIdDigits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string boot_id() {
  return std::string(trim(os::read_file("/proc/sys/kernel/random/boot_id").value_or("")));
}

std::uint64_t nanoseconds_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

double boot_time() { return os::wall_time() - static_cast<double>(nanoseconds_since_boot()) / 1e9; }

std::string request_name(const std::string& id) { return std::string(kRequestPrefix) + id; }

std::string random_id() {
  std::uint32_t number = 0;
  if (::getrandom(&number, sizeof(number), 0) < 0)
    throw Error("the kernel gives no random number: " + errno_text(errno), "allow getrandom");
  return sformat("{:08x}", number);
}

std::string command_of(const Entry& entry) {
  if (entry.is_queued_job) return "";
  os::ProcessId process = entry.process;
  for (auto rank = entry.ranks.begin(); rank != entry.ranks.end() && !runs_as(process, entry.user); ++rank)
    process = rank->second;
  Strings command = os::process_command(process.pid, kLongestCommand);
  if (command.empty() || !runs_as(process, entry.user)) return "";
  // One that waits or supervises has not become its program. A batch has no program.
  if (command.size() > 1 && (command[0] == "gpuseat" || command[0].ends_with("/gpuseat"))) {
    const bool has_program = command[1] != "batch" && entry.command_words > 0;
    command.erase(command.begin(),
                  command.end() - std::min(has_program ? entry.command_words : INT_MAX, length(command) - 1));
  }
  return shell_line(command).substr(0, kLongestShown);
}

bool has_running_rank(const Entry& launch) {
  return std::ranges::any_of(launch.ranks,
                             [&](const auto& rank) { return runs_as(rank.second, launch.user); });
}

bool is_over(const Entry& launch) {
  return (length(launch.ranks) >= launch.size || age_of(launch) > kLatestRank) && !has_running_rank(launch);
}

Ledger::Ledger(const std::string& directory)
    : path_(directory.empty() ? usual_directory() : os::absolute_path(directory)), boot_(boot_id()) {
  const auto pids = os::file_status("/proc/self/ns/pid");
  pid_space_ = std::to_string(pids ? pids->st_ino : 0);
  while (path_.size() > 1 && path_.ends_with('/')) path_.pop_back();  // or a link would be followed
  open_directory();
}

void Ledger::open_directory() {
  const auto refuse = [&](std::string_view why, const std::string& remedy = kNameAnother) {
    return Error(sformat("the directory for reservations, {}, {}", quoted(path_), why), remedy);
  };
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  os::Descriptor directory = os::Descriptor::open(path_, kFlags);
  bool made = false;
  if (!directory && errno == ENOENT) {
    os::make_directories(path_.substr(0, path_.rfind('/') + 1));
    made = ::mkdir(path_.c_str(), 0700) == 0;
    directory = os::Descriptor::open(path_, kFlags);
  }
  struct stat status {};
  if (!directory || ::fstat(directory.get(), &status) != 0)
    throw refuse(errno == ELOOP || errno == ENOTDIR ? "is a link or a file"
                                                    : "cannot be opened: " + errno_text(errno));
  if (status.st_uid != 0 && status.st_uid != ::geteuid())
    throw refuse(sformat("belongs to another user (uid {}), who could remove your requests", status.st_uid),
                 "have root make it, with mode 1777");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0 && (status.st_mode & S_ISVTX) == 0)
    throw refuse("lets others remove your requests", "make it sticky, with `chmod +t`");
  if (made && status.st_uid == 0) ::fchmod(directory.get(), kForEveryone);
  directory_ = std::move(directory);
}

std::string Ledger::path_of(const std::string& id) const { return path_ + "/" + request_name(id); }
std::string Ledger::place_of(const Entry& request) const { return path_ + "/" + place_name(request); }

/// Every handover lists a queue that may be long, so this sorts and copies as little as it can.
Ledger::Listing Ledger::list() const {
  const auto number_of = [](std::string_view name) {
    std::uint64_t number = 0;
    std::memcpy(&number, name.data() + name.size() - kIdDigits, kIdDigits);
    return number;
  };
  Listing listing;
  std::vector<std::uint64_t> queued;
  os::visit_directory(path_, [&](std::string_view name) {
    if (name.starts_with(kLaunchPrefix)) listing.launches.emplace_back(name.substr(kLaunchPrefix.size()));
    if (name.starts_with(kRequestPrefix) && name.size() == kRequestPrefix.size() + kIdDigits)
      listing.requests.emplace_back(name.substr(kRequestPrefix.size()));
    if (name.starts_with(kTallyPrefix)) listing.tallies.emplace_back(name);
    if (!name.starts_with(kPlacePrefix)) return;
    listing.places.emplace_back(name);
    queued.push_back(number_of(name));
  });
  std::ranges::sort(listing.launches);
  std::ranges::sort(queued);
  std::erase_if(listing.requests, [&](const std::string& id) {
    return std::ranges::binary_search(queued, number_of(id)) || !is_id(id);
  });
  return listing;
}

os::Descriptor Ledger::open(const std::string& name, int flags) const {
  return os::Descriptor(
      ::openat(directory_.get(), name.c_str(), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | O_NOCTTY, 0600));
}

void Ledger::remove(const std::string& name) const { ::unlinkat(directory_.get(), name.c_str(), 0); }

std::optional<Entry> Ledger::read(const std::string& name, const std::string& id) const {
  const os::Descriptor file = open(name, O_RDONLY);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  // In this order: a guard that dies after the lock was seen has written all that it ever will.
  const bool guarded = name.starts_with(kRequestPrefix) && has_write_lock(file);
  auto entry = parse_entry(file.read_all(kLargestFile).value_or(""));
  if (!entry || (entry->kind == Kind::kReservation) != name.starts_with(kRequestPrefix)) return std::nullopt;
  entry->id = id;
  entry->user = status.st_uid;
  entry->guarded = guarded;
  return entry;
}

std::optional<Entry> Ledger::find(const std::string& id) const {
  auto request = is_id(id) ? read(request_name(id), id) : std::nullopt;
  if (!request || request->boot != boot_) return std::nullopt;
  if (request->guarded) return request;
  const bool runs = request->stage == Stage::kHolding && request->pid_space == pid_space_ &&
                    runs_as(request->process, request->user);
  return runs ? request : std::nullopt;
}

Entries Ledger::find_all(const Strings& ids) const {
  Entries found;
  for (const std::string& id : ids) {
    if (auto request = find(id)) found.push_back(std::move(*request));
  }
  std::ranges::sort(found, comes_before);
  return found;
}

Order Ledger::order(const Entries& requests, const Listing& listing) const {
  return {requests, read_tallies(path_, listing.tallies), os::wall_time(), boot_time()};
}

void Ledger::sort(Entries& requests) const { order(requests, list()).sort(requests); }

Entries Ledger::requests() const { return with_backlogs(requests_with_files()); }

Entries Ledger::with_backlogs(Entries requests) const {
  std::set<std::string> known;
  for (const Entry& request : requests) known.insert(request.id);
  for (Entry& job : read_backlogs(*this)) {
    if (known.insert(job.id).second) requests.push_back(std::move(job));
  }
  sort(requests);
  return requests;
}

Entries Ledger::requests_with_files() const {
  Listing listing = list();
  for (const std::string& place : listing.places) intern(listing.requests, id_in_place(place));
  Entries found = find_all(listing.requests);
  order(found, listing).sort(found);
  return found;
}

Entries Ledger::requests_near(const Entry& own, const std::function<bool(const Entries&)>& enough) const {
  Listing listing = list();
  intern(listing.requests, own.id);
  Entries found = find_all(listing.requests);
  // A cleaner may have removed its file. To count it last then would have two requests wait for each other.
  if (std::ranges::count(found, own.id, &Entry::id) == 0) found.push_back(own);
  const Order turns = order(found, listing);
  const Order::Key own_key = turns.key(Turn::of(own));
  std::vector<std::pair<Order::Key, Turn>> ahead;
  for (const std::string& place : listing.places) {
    const Turn turn = turn_in_place(place);
    if (const Order::Key key = turns.key(turn); key < own_key && turn.id != own.id)
      ahead.emplace_back(key, turn);
  }
  std::ranges::sort(ahead, {}, [](const auto& place) { return place.first; });
  // A user's first waiter says whether the others wait for that user's caps.
  std::set<uid_t> users{own.user};
  Strings firsts;
  std::vector<std::string_view> theirs;
  std::vector<std::string_view> unread;
  for (const auto& [key, turn] : ahead) {
    if (users.insert(turn.user).second) {
      firsts.emplace_back(turn.id);
    } else {
      (turn.user == own.user ? unread : theirs).push_back(turn.id);
    }
  }
  unread.insert(unread.begin(), theirs.begin(), theirs.end());
  Strings ids = firsts;
  for (int batch = 1; batch == 1 || (!unread.empty() && !enough(found)); batch *= 2) {
    for (int i = 0; i < batch && !unread.empty(); ++i, unread.pop_back()) ids.emplace_back(unread.back());
    append(found, find_all(std::exchange(ids, {})));
    turns.sort(found);
  }
  return found;
}

Entries Ledger::holders(const Listing& listing) const {
  return filtered(find_all(listing.requests), [](const Entry& one) { return one.stage != Stage::kWaiting; });
}

Entries Ledger::holders() const { return holders(list()); }

Entries Ledger::users() const {
  const Listing listing = list();
  Entries found = holders(listing);
  for (const std::string& id : listing.launches) {
    auto launch = read(launch_name(id), id);
    if (!launch) continue;
    const bool here =
        launch->boot == boot_ && launch->pid_space == pid_space_ && launch->host == os::host_name();
    if (here && has_running_rank(*launch)) {
      found.push_back(std::move(*launch));
    } else if (launch->user == ::geteuid() && (here ? is_over(*launch) : age_of(*launch) > kLongestForeign)) {
      remove_launch(id);
    }
  }
  return found;
}

void Ledger::sweep(bool all) const {
  Listing listing = list();
  for (const std::string& place : all ? listing.places : Strings()) {
    if (find(id_in_place(place)) || !own_status(open(place, O_PATH))) continue;
    remove(place);
    listing.requests.push_back(id_in_place(place));
  }
  for (const std::string& id : listing.requests) {
    const os::Descriptor file = open(request_name(id), O_RDONLY);
    const auto status = own_status(file);
    // A file is locked before others may read it.
    if (!status ||
        ((status->st_mode & S_IROTH) == 0 && std::time(nullptr) - status->st_mtime < kLongestBirth))
      continue;
    if (!has_write_lock(file) && !find(id)) remove(request_name(id));
  }
}

Entry Ledger::own_request(const std::string& id) const {
  const auto request = find(id);
  if (!request) throw Error(sformat("there is no request {}", quoted(id)), "see `gpuseat queue`");
  if (request->user != ::geteuid())
    throw Error(sformat("request {} is another user's (uid {})", id, request->user), "ask them");
  if (!request->guarded)
    throw Error(sformat("the guard of request {} was killed", id),
                sformat("end its program, process {}, yourself", request->process.pid));
  return *request;
}

void Ledger::tell_guard(const Entry& request, const std::string& line) const {
  const os::Descriptor file = open(request_name(request.id), O_WRONLY | O_APPEND);
  if (!status_if_of(request.user, file) || !file.write_all(line)) throw cannot_write();
  const os::Descriptor place = open(place_name(request), O_RDWR);
  if (const auto status = status_if_of(request.user, place); status && S_ISFIFO(status->st_mode))
    static_cast<void>(place.write_all("\n"));
}

void Ledger::require_writable() const {
  if (::access(path_.c_str(), W_OK) != 0) throw cannot_write();
  if (struct statvfs space{};
      ::fstatvfs(directory_.get(), &space) == 0 && space.f_blocks > 0 && space.f_bfree == 0) {
    errno = ENOSPC;
    throw cannot_write();
  }
}

Error Ledger::cannot_write() const {
  const std::string remedy = os::remedy_for_open(errno == ENOSPC ? "free some space there" : kNameAnother);
  return {sformat("cannot write to the ledger in {}: {}", quoted(path_), errno_text(errno)), remedy};
}

void Ledger::stamp(Entry& entry) const {
  entry.user = ::geteuid();
  entry.boot = boot_;
  entry.pid_space = pid_space_;
  entry.host = entry.kind == Kind::kReservation ? "" : os::host_name();
  if (entry.arrival == 0) entry.arrival = nanoseconds_since_boot();
  if (entry.since == 0) entry.since = std::time(nullptr);
}

std::optional<Entry> Ledger::own_launch(const std::string& id) const {
  auto launch = read(launch_name(id), id);
  return launch && launch->user == ::geteuid() && launch->boot == boot_ ? launch : std::nullopt;
}

void Ledger::write_launch(Entry& launch) const {
  stamp(launch);
  // A reader takes a file that is not whole for none, and the ranks of its launch wait for their turn to
  // write.
  remove_launch(launch.id);
  const os::Descriptor file = open(launch_name(launch.id), O_WRONLY | O_CREAT | O_EXCL);
  // Cleaners of old files leave a sticky one alone.
  if (file && file.write_all(entry_text(launch)) && ::fchmod(file.get(), S_ISVTX | 0644) == 0) return;
  const Error error = cannot_write();
  if (file) remove_launch(launch.id);
  throw Error(error);
}

void Ledger::add_rank(const std::string& id, int rank, const os::ProcessId& process) const {
  const os::Descriptor file = open(launch_name(id), O_WRONLY | O_APPEND);
  if (own_status(file)) static_cast<void>(file.write_all(rank_line(rank, process)));
}

void Ledger::remove_launch(const std::string& id) const { remove(launch_name(id)); }

}  // namespace gpuseat::ledger
