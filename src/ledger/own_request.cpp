#include "ledger/own_request.h"

#include <fcntl.h>
#include <unistd.h>

#include <ctime>

#include "ledger/cancellation.h"
#include "os/files.h"
#include "os/range_lock.h"

namespace gpuseat::ledger {
namespace {

/// A lender's state may change for months, and all who wait read its file.
constexpr off_t kLongestOwnFile = 16384;

std::string presence_name(const Ledger& ledger, const std::string& card) {
  return ledger.path() + " " + card;
}

Strings present_on(const os::Presence& presence, const Ledger& ledger, const std::string& card) {
  Strings ids;
  for (const std::uint32_t id : presence.ids(presence_name(ledger, card)))
    ids.push_back(sformat("{:08x}", id));
  return ids;
}

bool is_removed(const os::Descriptor& file) {
  struct stat status {};
  return ::fstat(file.get(), &status) != 0 || status.st_nlink == 0;
}

}  // namespace

OwnRequest::OwnRequest(Ledger& ledger, Entry request, os::Descriptor file)
    : ledger_(ledger), entry_(std::move(request)), file_(std::move(file)) {
  ledger.stamp(entry_);
  if (file_) {
    // What a killed guard has left.
    ::unlink(ledger_.place_of(entry_).c_str());
    show_presence();
    refresh();
    add(entry_text(entry_));
    return;
  }
  const bool is_named = !entry_.id.empty();
  do {
    if (!is_named) entry_.id = random_id();
  } while (!create(request_name(entry_.id)) && errno == EEXIST && !is_named);
  if (!file_ && errno == EEXIST)
    throw Error(sformat("request {} is still in the ledger", entry_.id),
                "if `gpuseat queue` does not show it, try again in a minute");
  if (!file_) throw ledger.cannot_write();
}

OwnRequest::~OwnRequest() {
  presence_.hide();
  if (file_) ledger_.remove(request_name(entry_.id));
  leave_place();
}

bool OwnRequest::create(const std::string& name) {
  os::Descriptor file = ledger_.open(name, O_RDWR | O_CREAT | O_EXCL | O_APPEND);
  if (!file) return false;
  if (!os::try_lock_byte(file, 0) || !file.write_all(entry_text(entry_))) {
    const int reason = errno;
    ledger_.remove(name);
    errno = reason;
    return false;
  }
  // Cleaners of old files leave a sticky one alone.
  ::fchmod(file.get(), S_ISVTX | 0644);
  if (name != request_name(entry_.id)) {
    // Its owner may have added a line meanwhile.
    const off_t size = ::lseek(file_.get(), 0, SEEK_CUR);
    if (size != ::lseek(file_.get(), 0, SEEK_END) ||
        ::rename((ledger_.path() + "/" + name).c_str(), ledger_.path_of(entry_.id).c_str()) != 0) {
      ledger_.remove(name);
      return false;
    }
  }
  file_ = std::move(file);
  keep_file_(file_);
  return true;
}

void OwnRequest::shorten() {
  if (::lseek(file_.get(), 0, SEEK_END) < kLongestOwnFile) return;
  refresh();
  if (entry_.order.empty() && create(sformat("{}.{}", request_name(entry_.id), random_id())))
    static_cast<void>(file_.write_all(entry_line("answer", entry_.answer)));
}

void OwnRequest::share_file(std::function<void(const os::Descriptor&)> keep) {
  keep_file_ = std::move(keep);
  keep_file_(file_);
}

void OwnRequest::show_presence() const {
  for (const std::string& card : entry_.taken)
    presence_.show(presence_name(ledger_, card),
                   static_cast<std::uint32_t>(to_uint64(entry_.id, 16).value_or(0)));
}

void OwnRequest::announce(const State& state) {
  if (state == static_cast<const State&>(entry_)) return;
  shorten();
  if (state.stage == Stage::kHolding && entry_.stage != Stage::kHolding) entry_.since = std::time(nullptr);
  const bool gives_up_cards =
      !std::ranges::all_of(entry_.taken, [&](const std::string& card) { return holds(state.taken, card); });
  static_cast<State&>(entry_) = state;
  if (gives_up_cards) presence_.hide();
  show_presence();
  add(state_lines(entry_));
  leave_place();
}

void OwnRequest::add(const std::string& lines) const {
  if (!file_.write_all(lines)) throw ledger_.cannot_write();
}

void OwnRequest::change(int priority, std::optional<double> time_limit) {
  add(change_lines(priority, time_limit));
  refresh();
}

void OwnRequest::expire() {
  entry_.expired = true;
  static_cast<void>(file_.write_all(entry_line("expired")));
}

void OwnRequest::answer_order(const std::string& failure) {
  entry_.answer = sformat("{} {}", words(std::exchange(entry_.order, "")).back(), failure);
  static_cast<void>(file_.write_all(entry_line("answer", entry_.answer)));
}

void OwnRequest::give_up_cards(double seconds_used) {
  refresh();
  leave_place();
  if (entry_.stage == Stage::kHolding) {
    const Entry before = entry_;
    entry_.cards = before.taken;
    entry_.count = length(before.taken);
    entry_.most = 0;
    entry_.labels.clear();
    entry_.memories.clear();
    for (const std::string& card : before.taken) {
      entry_.labels.push_back(before.labels_of({card}));
      entry_.memories.push_back(before.memory_of(card));
    }
  }
  static_cast<State&>(entry_) = {};
  entry_.seconds_used = seconds_used;
  entry_.since = std::time(nullptr);
  presence_.hide();
}

void OwnRequest::suspend(double seconds_used, const std::string& obstacle) {
  give_up_cards(seconds_used);
  entry_.unavailable = entry_.cards;
  entry_.obstacle = obstacle;
  entry_.suspended = true;
  add(entry_text(entry_));
}

void OwnRequest::park(double seconds_used) {
  give_up_cards(seconds_used);
  entry_.parked = true;
  add(entry_text(entry_));
}

void OwnRequest::unpark() {
  if (std::exchange(entry_.parked, false)) add(entry_line("parked", "no"));
}

void OwnRequest::displace() {
  entry_.displaced = true;
  add(entry_line("displaced"));
}

void OwnRequest::resume() {
  entry_.suspended = false;
  entry_.arrival = entry_.since = 0;
  ledger_.stamp(entry_);
  add(entry_text(entry_));
}

void OwnRequest::refresh() {
  ::lseek(file_.get(), 0, SEEK_SET);
  const auto stored = parse_entry(file_.read_all(4 * os::kMebibyte).value_or(""));
  if (stored) {
    // The name of its place holds its priority.
    if (stored->priority != entry_.priority) leave_place();
    entry_.priority = stored->priority;
    entry_.time_limit = stored->time_limit;
    entry_.cancelled = entry_.cancelled || stored->cancelled;
    if (entry_.order.empty() && !stored->order.empty() &&
        !entry_.answer.starts_with(words(stored->order).back()))
      entry_.order = stored->order;
  }
  if (!canceller_ && (canceller_ = canceller_of(ledger_, entry_))) {
    entry_.cancelled = true;
    static_cast<void>(file_.write_all(entry_line("cancel")));
  }
  if (place_ && is_removed(place_)) place_.close();
  if (place_) static_cast<void>(place_.read_all(0));
  try {
    if (is_removed(ledger_.directory_) && os::exists(ledger_.path().substr(0, ledger_.path().rfind('/') + 1)))
      ledger_.open_directory();
    if (is_removed(file_) && create(request_name(entry_.id))) leave_place();
  } catch (const Error&) {
    return;  // its presence keeps its cards until the directory can be used again
  }
}

int OwnRequest::take_place() {
  const std::string path = ledger_.place_of(entry_);
  if (!place_ && ::mkfifo(path.c_str(), 0600) == 0) {
    place_ = os::Descriptor::open(path, O_RDWR | O_NONBLOCK | O_NOFOLLOW);
    ::fchmod(place_.get(), S_ISVTX | 0644);
  }
  return place_.get();
}

void OwnRequest::leave_place() {
  if (place_) ::unlink(ledger_.place_of(entry_).c_str());
  place_.close();
}

Strings OwnRequest::held_unseen(const Strings& cards, const Entries& seen) const {
  return filtered(cards, [&](const std::string& card) {
    return std::ranges::any_of(present_on(presence_, ledger_, card), [&](const std::string& id) {
      const auto shows_it = [&](const Entry& other) { return other.id == id && holds(other.taken, card); };
      return !holds(entry_.within, id) && std::ranges::none_of(seen, shows_it);
    });
  });
}

Strings still_holding(const Ledger& ledger, const Strings& ids, const Strings& cards) {
  const os::Presence presence;
  return filtered(ids, [&](const std::string& id) {
    const auto request = ledger.find(id);
    return (request && request->stage == Stage::kHolding) ||
           std::ranges::any_of(
               cards, [&](const std::string& card) { return holds(present_on(presence, ledger, card), id); });
  });
}

}  // namespace gpuseat::ledger
