#include "batch/journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ctime>

#include "base/error.h"
#include "base/lists.h"
#include "batch/journal_place.h"
#include "os/files.h"

namespace gpuseat::batch {
namespace {

constexpr std::string_view kHeading = "gpuseat-journal 3\n";
constexpr int kHighestId = 1 << 30;
constexpr std::array<std::string_view, 8> kOutcomeNames{"pending", "running", "stopped", "retry",
                                                        "done",    "failed",  "timeout", "fault"};

// The bytes of `locks`.
constexpr std::uint64_t kDoor = 0;      // held while a batch comes in
constexpr std::uint64_t kPresence = 1;  // held for as long as it runs
std::uint64_t byte_of(std::uint64_t key) { return 2 + (key >> 2U); }

Error unusable(const std::string& directory, std::string_view verb) {
  const std::string reason = errno_text(errno);
  return {sformat("cannot {} the journal in {}: {}", verb, quoted(directory), reason),
          os::remedy_for_open(
              "free some space or name another place with --journal, and run the same command again")};
}

std::string_view next_word(std::string_view& text) {
  const std::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

std::string one_word(const std::string& text) { return text.empty() ? "-" : join(words(text), "_"); }

}  // namespace

std::string_view outcome_name(Outcome outcome) { return kOutcomeNames.at(static_cast<std::size_t>(outcome)); }

std::string why_it_failed(const TaskState& state) {
  if (!is_failure(state.outcome)) return "";
  if (state.outcome == Outcome::kTimedOut) return "passed its time";
  if (state.outcome == Outcome::kFaulted) return "faulted the MPS server";
  if (state.out_of_memory) return "ran out of GPU memory";
  if (state.status == kStatusNotFound) return "program not found";
  if (state.status == kStatusNotExecutable) return "program not executable";
  const int signal = state.status - 128;
  if (signal > 0 && signal <= SIGSYS)
    return sformat("signal {} ({})", signal, ::strsignal(signal));  // NOLINT(concurrency-mt-unsafe)
  return sformat("exit status {}", state.status);
}

Journal::Journal(std::string directory, const TaskList& tasks, const Opening& opening)
    : directory_(std::move(directory)),
      tasks_(tasks),
      variables_(opening.variables),
      inputs_(tasks.campaign().has_inputs() ? tasks.size() : 0),
      states_(tasks.size()),
      counts_{tasks.size()} {
  if (os::exists(directory_ + "/journal")) open_file(O_RDONLY);
  if (opening.access != Access::kRead) {
    open_to_write(opening);
  } else if (file_) {
    catch_up();
    locks_ = os::Descriptor::open(directory_ + "/locks", O_RDONLY);
    for (int task = 0; task < tasks.size(); ++task) {
      if (states_[task].outcome == Outcome::kRunning && !is_claimed(task))
        set_outcome(states_[task], Outcome::kStopped);
    }
  }
  number_new_tasks();
  forget_outdated();
}

/// A result counts only while all that it was made from is as it was.
void Journal::forget_outdated() {
  auto barrier = tasks_.barriers().begin();
  // Of the tasks so far, and of those before the last barrier.
  struct Before {
    std::uint32_t last_end = 0;
    bool is_unfinished = false;
    bool has_failed = false;
  } so_far, before;
  for (int task = 0; task < tasks_.size(); ++task) {
    for (; barrier != tasks_.barriers().end() && barrier->before == task; ++barrier) {
      so_far.is_unfinished = so_far.is_unfinished || (so_far.has_failed && barrier->needs_success);
      before = so_far;
    }
    TaskState& state = states_[task];
    int* cause = !is_final(state.outcome)    ? nullptr
                 : state.had_other_variables ? &outdated_.by_variables
                 : !inputs_.empty() && inputs_[task] && !inputs_[task]->fits(tasks_.campaign().input(task))
                     ? &outdated_.by_input
                 : before.is_unfinished || state.start_record < before.last_end ? &outdated_.by_earlier_tasks
                                                                                : nullptr;
    if (cause != nullptr) {
      ++*cause;
      set_outcome(state, Outcome::kPending);
      state.retries = 0;
    }
    so_far = {std::max(so_far.last_end, state.end_record), so_far.is_unfinished || !is_final(state.outcome),
              so_far.has_failed || is_failure(state.outcome)};
  }
}

/// In order, with the lowest ids that no task has ever had.
void Journal::number_new_tasks() {
  int id = 0;
  for (TaskState& state : states_) {
    if (state.attempts > 0) continue;
    for (++id; is_used(id);) ++id;
    state.id = id;
  }
  highest_id_ = std::max(highest_id_, id);
}

Journal::~Journal() {
  if (file_) ::fdatasync(file_.get());
}

void Journal::open_file(int flags) {
  file_ = os::Descriptor::open(directory_ + "/journal", flags, 0666);
  std::string heading(kHeading.size(), '\0');
  const ssize_t got = file_ ? ::pread(file_.get(), heading.data(), heading.size(), 0) : -1;
  if (got < 0) throw unusable(directory_, "open");
  heading.resize(static_cast<std::size_t>(got));
  if (kHeading.starts_with(heading) || heading == "gpuseat-journal 1\n" || heading == "gpuseat-journal 2\n")
    return;
  if (heading.starts_with("gpuseat-journal ")) {
    throw Error(sformat("the journal in {} is from a newer gpuseat", quoted(directory_)),
                "use that release, or name another with --journal");
  }
  throw Error(sformat("{} is not a journal", quoted(directory_ + "/journal")),
              "name another directory with --journal");
}

void Journal::open_to_write(const Opening& opening) {
  if (os::make_directories(directory_ + "/logs"))
    locks_ = os::Descriptor::open(directory_ + "/locks", O_RDWR | O_CREAT, 0666);
  if (!locks_) throw unusable(directory_, "make");
  const os::ByteLock door(locks_, kDoor);
  bool first = os::try_lock_byte(locks_, kPresence);
  // The children of a batch that was just killed have its lock until they get to close it.
  const os::Deadline deadline = os::Deadline::after(opening.access == Access::kAlone ? 3 : 0);
  for (os::Backoff backoff; !first && backoff.wait(deadline);) first = os::try_lock_byte(locks_, kPresence);
  if (opening.access == Access::kAlone ? !first
                                       : !os::try_lock_byte(locks_, kPresence, os::Sharing::kShared)) {
    throw Error(sformat("another batch is using the journal in {}", quoted(directory_)),
                "wait for it, or see how far it is with --status");
  }
  if (!opening.origin.empty() && !settle_origin(directory_, opening.origin)) {
    throw Error(
        sformat("a batch from another directory has just begun the journal in {}", quoted(directory_)),
        "run the same command again");
  }
  open_file(O_RDWR | O_CREAT);
  {
    const Turn turn(*this);
    // Each version reads all lines of the earlier ones, so only the heading changes.
    if (read_up_to_ > 0 && ::pwrite(file_.get(), kHeading.data(), kHeading.size(), 0) < 0)
      throw unusable(directory_, "write");
    // A copy that comes after its peers have finished must not start over.
    if (!first || (!opening.launch.empty() && opening.launch == last_launch_)) return;
  }
  if (opening.fresh && read_up_to_ > 0) {
    if (::rename((directory_ + "/journal").c_str(), (directory_ + "/journal.old").c_str()) != 0)
      throw unusable(directory_, "set aside");
    open_file(O_RDWR | O_CREAT);
    read_up_to_ = 0;
    damaged_lines_ = 0;
    states_.assign(states_.size(), {});
    counts_ = {tasks_.size()};
    durations_ = {};
    used_ids_.clear();
    doubled_ids_.clear();
    former_keys_.clear();
    removed_directories_.clear();
    sharing_.clear();
  }
  const Turn turn(*this);
  append(sformat("run {} {}", std::time(nullptr), one_word(opening.launch)));
  if (opening.retry_failed) append("retry-failed");
}

void Journal::catch_up() {
  std::string unread;
  for (std::array<char, 65536> buffer;;) {  // NOLINT(*-member-init): filled by pread
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(file_.get(), buffer.data(), buffer.size(), read_up_to_ + static_cast<off_t>(unread.size())));
    if (got < 0) throw unusable(directory_, "read");
    if (got == 0) break;
    const std::size_t searched = unread.size();
    unread.append(buffer.data(), static_cast<std::size_t>(got));
    std::size_t start = 0;
    for (std::size_t end = unread.find('\n', searched); end != std::string::npos;
         end = unread.find('\n', start)) {
      damaged_lines_ += apply(std::string_view(unread).substr(start, end - start)) ? 0 : 1;
      start = end + 1;
    }
    read_up_to_ += static_cast<off_t>(start);
    unread.erase(0, start);
  }
  has_cut_record_ = !unread.empty();
}

void Journal::append(const std::string& line) {
  const std::string text = sformat("{}{}\n", read_up_to_ == 0 ? kHeading : "", line);
  if ((has_cut_record_ && ::ftruncate(file_.get(), read_up_to_) != 0) ||
      ::lseek(file_.get(), read_up_to_, SEEK_SET) < 0 || !file_.write_all(text)) {
    has_cut_record_ = true;
    throw unusable(directory_, "write");
  }
  has_cut_record_ = false;
  read_up_to_ += static_cast<off_t>(text.size());
  apply(line);
  // Against a node that loses power. A killed batch loses nothing without it.
  if (!next_sync_.passed()) return;
  ::fdatasync(file_.get());
  next_sync_ = os::Deadline(os::Milliseconds(5000));
}

bool Journal::apply(std::string_view line) {
  ++records_;
  const std::string_view event = next_word(line);
  const bool begins = event == "run" || event == "begin";
  if (begins) {
    last_launch_ = line.substr(line.find(' ') + 1);
    in_version_1_ = event == "begin";
  }
  if (event == "sharing") {
    const std::string host(next_word(line));
    sharing_[host] = line;
    return true;
  }
  for (int task = 0; event == "retry-failed" && task < tasks_.size(); ++task) {
    if (!is_failure(states_[task].outcome)) continue;
    set_outcome(states_[task], Outcome::kRetry);
    states_[task].retries = 0;
  }
  if (event != "start" && event != "end" && event != "directory")
    return begins || event == "retry-failed" || event == "gpuseat-journal";

  const auto key = to_uint64(next_word(line), 16);
  if (!key) return false;
  // A task that has been taken out of the list keeps its id and its directory.
  const int task = in_version_1_ ? tasks_.find_former(*key) : tasks_.find(*key);
  if (task >= 0 && *key != tasks_.key(task)) former_keys_[task] = *key;
  if (event == "start") return apply_start(task, line);
  if (event == "end") return task < 0 || apply_end(task, line);
  const auto hash = to_uint64(line, 16);
  if (hash && task < 0) removed_directories_.insert(*hash);
  if (hash && task >= 0) removed_directories_.erase(*hash);
  return hash.has_value();
}

bool Journal::apply_start(int task, std::string_view line) {
  const int id = to_int(next_word(line)).value_or(0);
  const auto started = to_uint64(next_word(line));
  if (id < 1 || id > kHighestId || !started || !contains(line, " ")) return false;
  if (in_version_1_ && is_used(id) && (task < 0 || states_[task].id != id)) doubled_ids_.insert(id);
  if (id >= length(used_ids_)) used_ids_.resize(id + 1);
  used_ids_[id] = true;
  highest_id_ = std::max(highest_id_, id);
  if (task < 0) return true;
  const auto [known, added] = place_numbers_.try_emplace(std::string(line), length(places_));
  if (added) places_.push_back({std::string(next_word(line)), line == "-" ? "" : std::string(line)});
  TaskState& state = states_[task];
  state = {.outcome = state.outcome,
           .attempts = static_cast<std::uint16_t>(std::min(state.attempts + 1, 0xffff)),
           .retries = state.retries,
           .id = id,
           .place = known->second,
           .started = static_cast<std::uint32_t>(*started),
           .start_record = records_};
  set_outcome(state, Outcome::kRunning);
  return true;
}

bool Journal::apply_end(int task, std::string_view line) {
  TaskState& state = states_[task];
  const auto* name = std::find(kOutcomeNames.begin(), kOutcomeNames.end(), next_word(line));
  const auto status = to_int(next_word(line));
  const auto seconds = to_double(next_word(line));
  if (name == kOutcomeNames.end() || !status || !seconds) return false;
  set_outcome(state, static_cast<Outcome>(name - kOutcomeNames.begin()));
  state.status = static_cast<std::uint8_t>(*status);
  state.seconds = static_cast<float>(*seconds);
  state.peak_mib = to_int(next_word(line)).value_or(0);
  state.out_of_memory = next_word(line) == "out-of-memory";
  state.end_record = records_;
  state.log_start = static_cast<std::int64_t>(to_uint64(next_word(line)).value_or(0));
  const auto variables = to_uint64(next_word(line), 16);
  state.had_other_variables = variables && variables_ && variables != variables_;
  const auto stamp = to_uint64(next_word(line), 16);
  if (const auto content = to_uint64(line, 16); stamp && content && !inputs_.empty())
    inputs_[task] = {*stamp, *content};
  if (state.outcome == Outcome::kRetry) ++state.retries;
  if (state.outcome == Outcome::kDone) durations_.add(*seconds);
  return true;
}

void Journal::set_outcome(TaskState& state, Outcome outcome) {
  --counts_.at(static_cast<std::size_t>(state.outcome));
  ++counts_.at(static_cast<std::size_t>(outcome));
  state.outcome = outcome;
}

void Journal::record_start(int task, const Place& place) {
  const TaskState& state = states_[task];
  // A peer that found other inputs may have given the id away.
  const bool is_anothers = state.attempts == 0 ? is_used(state.id) : doubled_ids_.contains(state.id);
  if (state.attempts == 0 && tasks_.campaign().directories_may_meet())
    append(sformat("directory {:016x} {:016x}", tasks_.key(task), directory_hash(directory_of(task))));
  append(sformat("start {:016x} {} {} {} {}", tasks_.key(task), is_anothers ? highest_id_ + 1 : state.id,
                 std::time(nullptr), one_word(place.host), one_word(place.gpus)));
}

void Journal::record_end(int task, const Result& result) {
  // Taken now, since a task may change its own input.
  const InputMark input = inputs_.empty() || !is_final(result.outcome)
                              ? InputMark()
                              : InputMark::of(tasks_.campaign().input(task));
  append(sformat("end {:016x} {} {} {:.3f} {} {} {} {:x} {:x} {:x}", tasks_.key(task),
                 outcome_name(result.outcome), result.status, result.seconds, result.peak_mib,
                 result.out_of_memory ? "out-of-memory" : "-", result.log_start, variables_.value_or(0),
                 input.stamp, input.content));
}

void Journal::record_sharing(const std::string& host, const std::string& text) {
  append(sformat("sharing {} {}", one_word(host), text));
}

os::Descriptor Journal::claim(int task) const {
  os::Descriptor file = os::Descriptor::open(directory_ + "/locks", O_RDWR);
  if (!file) throw unusable(directory_, "open");
  if (!os::try_lock_byte(file, byte_of(tasks_.key(task)))) file.close();
  return file;
}

void Journal::release(int task, const os::Descriptor& claim) const {
  os::unlock_byte(claim, byte_of(tasks_.key(task)));
}

bool Journal::is_claimed(int task) const { return os::is_byte_locked(locks_, byte_of(tasks_.key(task))); }

std::string Journal::log_path(int task) const {
  // The key keeps the logs from before a --fresh, and those of release 0.1.0's doubled ids.
  const auto former = former_keys_.find(task);
  const std::uint64_t key = former == former_keys_.end() ? tasks_.key(task) : former->second;
  return sformat("{}/logs/{}-{:06x}.log", directory_, states_[task].id, key & 0xffffffU);
}

std::string Journal::name_of(int task) const {
  return sformat("task {} ({})", states_[task].id, quoted(shown(task)));
}

}  // namespace gpuseat::batch
