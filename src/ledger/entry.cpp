#include "ledger/entry.h"

#include <array>
#include <cctype>
#include <cmath>

#include "config/options.h"

namespace gpuseat::ledger {
namespace {

constexpr std::size_t kLongestText = 300;
constexpr std::array<std::string_view, 3> kStageNames{"waiting", "taking", "holding"};
constexpr std::array<std::string_view, 3> kLoanNames{"none", "offered", "lent"};

std::string one_line(const std::string& text) {
  std::string line = text.substr(0, kLongestText);
  std::ranges::replace_if(
      line, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return line;
}

/// The last value of each key.
class EntryFields {
 public:
  void set(std::string_view key, std::string_view value) { values_.emplace_back(key, value); }
  [[nodiscard]] bool has(std::string_view key) const { return find(key) != values_.rend(); }
  [[nodiscard]] std::string_view operator[](std::string_view key) const {
    return has(key) ? find(key)->second : "";
  }
  [[nodiscard]] IdSet cpus(std::string_view key) const {
    return IdSet::from_list((*this)[key]).value_or(IdSet());
  }

  [[nodiscard]] Ints numbers(std::string_view key, std::size_t count) const {
    Ints found;
    for (const std::string& number : split((*this)[key], ','))
      found.push_back(std::clamp(to_int(number).value_or(0), 0, 1 << 24));
    found.resize(count);
    return found;
  }

 private:
  using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;

  [[nodiscard]] Pairs::const_reverse_iterator find(std::string_view key) const {
    return std::find_if(values_.rbegin(), values_.rend(),
                        [&](const auto& pair) { return pair.first == key; });
  }

  Pairs values_;
};

bool read_stage(Entry& entry, const Strings& fields) {
  const Strings cards = fields.size() > 2 ? split(fields[2], ',') : Strings();
  const auto* stage = std::ranges::find(kStageNames, fields.empty() ? "" : fields[0]);
  if (stage == kStageNames.end() || fields.size() < 2 || length(cards) > kMostGpus) return false;
  entry.stage = static_cast<Stage>(stage - kStageNames.begin());
  entry.since = to_uint64(fields[1]).value_or(0);
  (entry.stage == Stage::kWaiting ? entry.unavailable : entry.taken) = cards;
  return true;
}

void read_loan(Entry& entry, const Strings& fields) {
  const auto* loan = std::ranges::find(kLoanNames, fields.empty() ? "" : fields[0]);
  if (loan == kLoanNames.end() || fields.size() < 3) return;
  entry.loan = static_cast<Loan>(loan - kLoanNames.begin());
  entry.lent_since = to_double(fields[1]).value_or(0);
  entry.lent_before = to_double(fields[2]).value_or(0);
}

void read_rank(Entry& entry, const Strings& fields) {
  const int rank = fields.size() == 3 ? to_int(fields[0]).value_or(-1) : -1;
  if (rank < 0 || rank >= kMostRanks) return;
  entry.ranks[entry.last_rank = rank] = {to_int(fields[1]).value_or(0), to_uint64(fields[2]).value_or(0)};
  ++entry.rank_lines;
}

bool read_reservation(Entry& entry, const EntryFields& values) {
  entry.count = to_int(values["count"]).value_or(-1);
  entry.priority = std::clamp(to_int(values["priority"]).value_or(0), -kMostPriority, kMostPriority);
  entry.time_limit = to_double(values["time-limit"]);
  entry.cancelled = values.has("cancel");
  entry.seconds_used = to_double(values["time-used"]).value_or(0);
  entry.expired = values.has("expired");
  entry.suspended = values["suspended"] == "yes";
  entry.order = values["order"];
  entry.answer = values["answer"];
  entry.obstacle = values["obstacle"];
  entry.is_queued_job = values["queued-job"] == "yes";
  entry.background = values["background"] == "yes";
  entry.parked = values["parked"] == "yes";
  entry.displaced = values.has("displaced");
  read_loan(entry, words(values["loan"]));
  entry.most = values.numbers("most", 1).front();
  const Ints caps = values.numbers("caps", 2);
  entry.caps = {caps[0], caps[1]};
  if (const auto group = to_uint64(values["admin-group"])) entry.admin_group = static_cast<gid_t>(*group);
  entry.outsiders = values.numbers("outsiders", split(values["outsiders"], ',').size());
  if (values.has("part")) {
    const double fraction = to_double(values["part"]).value_or(1);
    entry.part = {fraction >= 0 && fraction <= 1 ? fraction : 1, values.numbers("memory", 1).front()};
    entry.memories = values.numbers("card-memory", entry.cards.size());
    entry.admits_other_users = values["other-users"] == "yes";
  }
  return entry.count >= 0 && entry.count <= length(entry.cards);
}

void read_launch(Entry& entry, const EntryFields& values) {
  entry.kind = values["kind"] == "batch" ? Kind::kBatch : Kind::kRun;
  entry.host = values["host"];
  entry.loads = values.numbers("loads", entry.taken.size());
  entry.under_mps = values["mps"] == "yes";
  entry.narrowing = {split(values["left-out"], ','), values.cpus("only-cpus")};
  entry.size = std::clamp(to_int(values["size"]).value_or(1), 1, kMostRanks);
}

}  // namespace

std::string Entry::labels_of(const Strings& some) const {
  Strings found;
  for (int i = 0; i < length(cards); ++i) {
    if (holds(some, cards[i])) found.push_back(labels[i]);
  }
  return join(found, ",");
}

double Entry::end_after(double start) const { return start + time_limit.value_or(HUGE_VAL) - seconds_used; }

int Entry::memory_of(const std::string& card) const {
  const int at = position(cards, card);
  return at >= 0 && at < length(memories) ? memories[at] : 0;
}

admit::Demand Entry::demand() const {
  return {.cards = count,
          .fraction = part ? part->fraction : 1,
          .memory_mib = part ? part->memory_mib : 0,
          .user = static_cast<int>(user),
          .admits_other_users = admits_other_users};
}

admit::Part Entry::demand_on(const std::string& card) const {
  return admit::part_of(demand(), {.memory_mib = part ? memory_of(card) : 0}, {});
}

double Entry::gpus() const {
  const Strings& some = stage == Stage::kWaiting ? cards : taken;
  const int number = stage == Stage::kWaiting ? count : length(taken);
  return part && !some.empty() ? number * demand_on(some.front()).fraction : number;
}

bool comes_before(const Entry& one, const Entry& other) {
  if (one.precedence() != other.precedence()) return one.precedence() > other.precedence();
  return std::tie(one.arrival, one.id) < std::tie(other.arrival, other.id);
}

std::string entry_text(const Entry& entry) {
  const bool reserves = entry.kind == Kind::kReservation;
  std::string text = sformat(
      "gpuseat-{} {}\nboot {}\npid-space {}\npid {}\nstarted {}\narrival {}\ncards {}\nlabels {}\nwithin "
      "{}\ncommand-words {}\n",
      reserves ? "request" : "launch", reserves ? kRequestVersion : kLaunchVersion, entry.boot,
      entry.pid_space, entry.process.pid, entry.process.started, entry.arrival, join(entry.cards, ","),
      join(entry.labels, ","), one_line(join(entry.within, ",")), entry.command_words);
  if (reserves) {
    text += change_lines(entry.priority, entry.time_limit) +
            sformat("count {}\nqueued-job {}\n", entry.count, entry.is_queued_job ? "yes" : "no");
    text += sformat("most {}\ncaps {},{}\n", entry.most, entry.caps.gpus, entry.caps.requests);
    if (entry.background) text += sformat("background yes\nparked {}\n", entry.parked ? "yes" : "no");
    if (entry.admin_group) text += sformat("admin-group {}\n", *entry.admin_group);
  } else {
    text += sformat("kind {}\nhost {}\nloads {}\nmps {}\nleft-out {}\nonly-cpus {}\nsize {}\n",
                    entry.kind == Kind::kBatch ? "batch" : "run", one_line(entry.host),
                    join(entry.loads, ","), entry.under_mps ? "yes" : "no",
                    join(entry.narrowing.left_out, ","), entry.narrowing.cpus.list(), entry.size);
  }
  if (entry.part) {
    text +=
        sformat("part {}\nmemory {}\ncard-memory {}\nother-users {}\n", entry.part->fraction,
                entry.part->memory_mib, join(entry.memories, ","), entry.admits_other_users ? "yes" : "no");
  }
  for (const auto& [rank, process] : entry.ranks) text += rank_line(rank, process);
  if (entry.suspended || entry.seconds_used > 0)
    text += sformat("suspended {}\ntime-used {}\n", entry.suspended ? "yes" : "no", entry.seconds_used);
  return text + state_lines(entry) + (entry.cancelled ? entry_line("cancel") : "") +
         (entry.expired ? entry_line("expired") : "") + (entry.displaced ? entry_line("displaced") : "");
}

std::string entry_line(std::string_view key, const std::string& value) {
  return sformat("{} {}\n", key, one_line(value));
}

std::string state_lines(const Entry& entry) {
  return sformat("loan {} {} {}\n", kLoanNames.at(static_cast<std::size_t>(entry.loan)), entry.lent_since,
                 entry.lent_before) +
         sformat("cpus {}\nobstacle {}\noutsiders {}\nstage {} {} {}\n", entry.cpus.list(),
                 one_line(entry.obstacle), join(entry.outsiders, ","),
                 kStageNames.at(static_cast<std::size_t>(entry.stage)), entry.since,
                 join(entry.stage == Stage::kWaiting ? entry.unavailable : entry.taken, ","));
}

std::string change_lines(int priority, std::optional<double> time_limit) {
  return sformat("priority {}\ntime-limit {}\n", priority, time_limit ? sformat("{}", *time_limit) : "");
}

std::string rank_line(int rank, const os::ProcessId& process) {
  return sformat("rank {} {} {}\n", rank, process.pid, process.started);
}

std::optional<Entry> parse_entry(std::string_view text) {
  Entry entry;
  EntryFields values;
  // A last line without its end is still being written.
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    const std::string_view line = trim(text.substr(0, end));
    const std::string_view key = line.substr(0, line.find(' '));
    const std::string_view value = trim(line.substr(key.size()));
    if (key == "rank") {
      read_rank(entry, words(value));
    } else {
      values.set(key, value);
    }
  }
  const auto arrival = to_uint64(values["arrival"]);
  entry.cards = split(values["cards"], ',');
  entry.labels = split(values["labels"], ',');
  if (!arrival || !read_stage(entry, words(values["stage"])) || length(entry.cards) > kMostGpus ||
      entry.labels.size() != entry.cards.size()) {
    return std::nullopt;
  }
  if (to_int(values["gpuseat-launch"]) >= 1) {
    read_launch(entry, values);
  } else if (to_int(values["gpuseat-request"]) < 1 || !read_reservation(entry, values)) {
    return std::nullopt;
  }
  entry.boot = values["boot"];
  entry.pid_space = values["pid-space"];
  entry.process = {to_int(values["pid"]).value_or(0), to_uint64(values["started"]).value_or(0)};
  entry.arrival = *arrival;
  entry.within = split(values["within"], ',');
  entry.command_words = values.numbers("command-words", 1).front();
  entry.cpus = values.cpus("cpus");
  return entry;
}

}  // namespace gpuseat::ledger
