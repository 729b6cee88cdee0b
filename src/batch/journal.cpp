#include "batch/journal.h"

#include <fcntl.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "batch/journal_place.h"
#include "migrate/journal.h"
#include "os/files.h"

namespace gpuseat::batch {
namespace {

using record::Record;

constexpr record::Format kJournalFormat{
    "gpuseat-journal", 3,
    "free some space or name another place with --journal, and run the same command again"};
constexpr int kHighestId = 1 << 30;

Error unusable(const std::string& directory, std::string_view verb) {
  const std::string reason = errno_text(errno);
  return {sformat("cannot {} the journal in {}: {}", verb, quoted(directory), reason),
          os::remedy_for_open(std::string(kJournalFormat.remedy))};
}

std::string hex(std::uint64_t number) { return sformat("{:016x}", number); }

std::optional<std::uint64_t> hex_in(const Record& record, const std::string& key) {
  return record.contains(key) ? to_uint64(record[key].get_ref<const std::string&>(), 16) : std::nullopt;
}

}  // namespace

std::string why_it_failed(const TaskState& state) {
  if (!is_failure(state.outcome)) return "";
  if (state.outcome == Outcome::kTimedOut) return "passed its time";
  if (state.outcome == Outcome::kFaulted) return "faulted the MPS server";
  if (state.outcome == Outcome::kCancelled) return "cancelled";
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
      access_(opening.access),
      variables_(opening.variables),
      states_(tasks.size()),
      inputs_(tasks.campaign().has_inputs() ? tasks.campaign().size() : 0),
      counts_{tasks.size()} {
  access_ == Access::kRead ? open_to_read() : open_to_write(opening);
  take_up_new_tasks();
}

Journal::~Journal() {
  if (log_ && access_ != Access::kRead) log_->sync();
}

void Journal::open_to_read() {
  locks_ = JournalLocks(directory_, O_RDONLY);
  if (migrate::is_former_journal(path())) {
    damaged_before_ = migrate::convert_journal(
        path(), [&](std::uint64_t key) { return tasks_.present_key(key); },
        [&](const Record& record) { apply(record); });
  } else if (os::exists(path())) {
    log_ = record::Log::open(path(), kJournalFormat, O_RDONLY);
    catch_up();
  }
}

void Journal::convert() {
  record::Log::replace(path(), kJournalFormat, 0666, [&](record::Log& log) {
    std::vector<Record> records;
    const auto take = [&](const Record& record) {
      records.push_back(record);
      if (records.size() >= 1000) log.append_all(std::exchange(records, {}));
    };
    damaged_before_ = migrate::convert_journal(
        path(), [&](std::uint64_t key) { return tasks_.present_key(key); }, take);
    log.append_all(records);
  });
}

void Journal::open_to_write(const Opening& opening) {
  // It throws for a file that is not ours, before anything is made beside that.
  if (os::exists(path()) && !migrate::is_former_journal(path()))
    record::Log::open(path(), kJournalFormat, O_RDONLY);
  if (os::make_directories(directory_ + "/logs")) locks_ = JournalLocks(directory_, O_RDWR | O_CREAT);
  if (!locks_) throw unusable(directory_, "make");
  if (access_ == Access::kWithPeers && locks_.are_on_node()) {
    throw Error(
        sformat("{} is on a file system without locks, so two nodes could run one task", quoted(directory_)),
        "put the journal where locks reach all nodes, with --journal");
  }
  const os::ByteLock door = locks_.door();
  const bool steers = access_ == Access::kSteer;
  bool first = steers ? !locks_.has_batch() : locks_.enter(os::Sharing::kAlone);
  // The children of a batch that was just killed have its lock until they get to close it.
  const os::Deadline deadline = os::Deadline::after(access_ == Access::kAlone ? 3 : 0);
  for (os::Backoff backoff; !first && backoff.wait(deadline);) first = locks_.enter(os::Sharing::kAlone);
  const bool is_former = migrate::is_former_journal(path());
  if ((!first && (access_ == Access::kAlone || is_former)) ||
      (access_ == Access::kWithPeers && !locks_.enter(os::Sharing::kShared))) {
    throw Error(sformat("another batch is using the journal in {}", quoted(directory_)),
                "add tasks to it with `gpuseat add`, or see how far it is with --status");
  }
  if (!opening.origin.empty() && !settle_origin(directory_, opening.origin)) {
    throw Error(
        sformat("a batch from another directory has just begun the journal in {}", quoted(directory_)),
        "run the same command again");
  }
  if (is_former) convert();
  log_ = record::Log::open(path(), kJournalFormat, O_RDWR);
  bool begins = first && !steers;
  // A copy that comes after its peers have finished must not start over.
  if (log_ && begins && !opening.launch.empty()) {
    record::Log::open(path(), kJournalFormat, O_RDONLY).value().read([&](const Record& record) {
      if (record.contains("run")) begins = record.value("launch", "") != opening.launch;
      return true;
    });
  }
  if (log_ && begins && opening.fresh) {
    if (::rename(path().c_str(), (path() + ".old").c_str()) != 0) throw unusable(directory_, "set aside");
    log_.reset();
  }
  if (!log_) log_ = record::Log::create(path(), kJournalFormat, {}, 0666);
  const Turn turn(*this);
  if (!begins) return;
  append({{"run", os::wall_time()}, {"launch", opening.launch}});
  if (opening.retry_failed) append({{"retry_failed", true}});
  if (opening.on_begin) opening.on_begin(*this);
}

void Journal::catch_up() {
  if (log_) log_->read([&](const Record& record) { return apply(record); });
}

void Journal::take_up_new_tasks() {
  for (int task = length(states_); task < tasks_.size(); ++task) {
    auto known = unlisted_.extract(tasks_.key(task));
    states_.push_back(known ? known.mapped() : TaskState());
    ++counts_.at(static_cast<std::size_t>(states_.back().outcome));
    if (states_.back().outcome == Outcome::kRunning) running_.insert(task);
  }
  for (; taken_up_ < tasks_.size(); ++taken_up_) {
    TaskState& state = states_[taken_up_];
    // In order, with the lowest ids that no task has ever had.
    if (state.attempts == 0) {
      for (++last_free_id_; is_used(last_free_id_);) ++last_free_id_;
      state.id = last_free_id_;
    }
    if (access_ <= Access::kSteer && state.outcome == Outcome::kRunning &&
        !locks_.is_claimed(tasks_.key(taken_up_)))
      set_outcome(state, Outcome::kStopped);
    if (is_final(state.outcome)) forget_if_outdated(taken_up_);
  }
  highest_id_ = std::max(highest_id_, last_free_id_);
}

/// A result counts only while all that it was made from is as it was.
void Journal::forget_if_outdated(int task) {
  const std::vector<sources::Barrier>& barriers = tasks_.barriers();
  for (; behind_.barriers < barriers.size() && barriers[behind_.barriers].before <= task;
       ++behind_.barriers) {
    for (; behind_.tasks < barriers[behind_.barriers].before; ++behind_.tasks) {
      if (tasks_.is_independent(behind_.tasks)) continue;
      const TaskState& earlier = states_[behind_.tasks];
      behind_.last_end = std::max(behind_.last_end, earlier.end_record);
      behind_.is_unfinished = behind_.is_unfinished || !is_final(earlier.outcome);
      behind_.has_failed = behind_.has_failed || is_failure(earlier.outcome);
    }
    behind_.is_unfinished =
        behind_.is_unfinished || (behind_.has_failed && barriers[behind_.barriers].needs_success);
  }
  TaskState& state = states_[task];
  if (state.outcome == Outcome::kCancelled) return;
  if (state.had_other_variables) {
    ++outdated_.by_variables;
  } else if (task < length(inputs_) && inputs_[task] && !inputs_[task]->fits(tasks_.campaign().input(task))) {
    ++outdated_.by_input;
  } else if (!tasks_.is_independent(task) &&
             (behind_.is_unfinished || state.start_record < behind_.last_end)) {
    ++outdated_.by_earlier_tasks;
  } else {
    return;
  }
  set_outcome(state, Outcome::kPending);
  state.retries = 0;
}

void Journal::append(const Record& record) {
  log().append(record);
  catch_up();
  // Against a node that loses power. A killed batch loses nothing without it.
  if (!next_sync_.passed()) return;
  log().sync();
  next_sync_ = os::Deadline(os::Milliseconds(5000));
}

/// A record's first key says what it is.
bool Journal::apply(const Record& record) {
  ++records_;
  const std::string event = record.empty() ? "" : record.begin().key();
  if (event == "run") {
    const double time = record["run"];
    timing_ = {timing_.earlier_seconds + timing_.last_event - timing_.run_began, time, time};
  } else if (event == "sharing") {
    sharing_[record.at("host")] = record["sharing"];
  } else if (event == "retry_failed") {
    retry_failed();
  } else if (event == "plain_logs") {
    last_plain_log_ = std::max(last_plain_log_, record["plain_logs"].get<int>());
  } else if (event == "shared_ids") {
    shared_ids_ = record["shared_ids"].get<std::set<int>>();
  } else {
    const auto key = hex_in(record, event);
    return key && apply_to_task(event, *key, record);
  }
  return true;
}

bool Journal::apply_to_task(const std::string& event, std::uint64_t key, const Record& record) {
  const int found = tasks_.find(key);
  const int task = found < length(states_) ? found : -1;
  // A task that has been taken out of the list keeps its id and its directory.
  if (event == "directory") {
    const std::uint64_t hash = hex_in(record, "hash").value_or(0);
    task < 0 ? void(removed_directories_.insert(hash)) : void(removed_directories_.erase(hash));
    return true;
  }
  TaskState& state = task < 0 ? unlisted_[key] : states_[task];
  if (event == "start") return apply_start(state, key, record);
  if (event == "end") {
    cancelled_.erase(key);
    return apply_end(state, task, record);
  }
  if (event == "cancel" && state.outcome == Outcome::kRunning) cancelled_.insert(key);
  if (event == "first") promoted_.push_back(key);
  return event == "cancel" || event == "first";
}

bool Journal::apply_start(TaskState& state, std::uint64_t key, const Record& record) {
  const int id = record.at("id");
  const std::uint32_t time = record.at("time");
  const Place place{record.at("host"), record.at("gpus")};
  if (id < 1 || id > kHighestId) return false;
  if (id >= length(used_ids_)) used_ids_.resize(id + 1);
  used_ids_[id] = true;
  highest_id_ = std::max(highest_id_, id);
  if (record.contains("log")) log_names_[key] = record["log"];
  std::erase(promoted_, key);
  const auto [known, added] = place_numbers_.try_emplace({place.host, place.gpus}, length(places_));
  if (added) places_.push_back(place);
  state = {.outcome = state.outcome,
           .attempts = static_cast<std::uint16_t>(std::min(state.attempts + 1, 0xffff)),
           .retries = state.retries,
           .id = id,
           .place = known->second,
           .started = time,
           .start_record = records_};
  set_outcome(state, Outcome::kRunning);
  timing_.last_event = std::max<double>(timing_.last_event, time);
  return true;
}

bool Journal::apply_end(TaskState& state, int task, const Record& record) {
  const auto& names = engine::kOutcomeNames;
  const auto* name = std::find(names.begin(), names.end(), record.at("state").get_ref<const std::string&>());
  const int status = record.at("status");
  const double seconds = record.at("seconds");
  if (name == names.end()) return false;
  set_outcome(state, static_cast<Outcome>(name - names.begin()));
  state.status = static_cast<std::uint8_t>(status);
  state.seconds = static_cast<float>(seconds);
  state.peak_mib = record.value("peak_mib", 0);
  state.out_of_memory = record.value("out_of_memory", false);
  state.log_start = record.value("log_start", std::int64_t{0});
  state.end_record = records_;
  const auto variables = hex_in(record, "variables");
  state.had_other_variables = variables && variables_ && variables != variables_;
  if (const auto stamp = hex_in(record, "stamp"); stamp && task >= 0 && task < length(inputs_))
    inputs_[task] = {*stamp, hex_in(record, "content").value_or(0)};
  if (state.outcome == Outcome::kRetry) ++state.retries;
  if (state.outcome == Outcome::kDone) durations_.add(seconds);
  if (is_final(state.outcome) && state.outcome != Outcome::kCancelled) {
    ++timing_.ended;
    timing_.task_seconds += seconds;
  }
  timing_.last_event =
      std::max(timing_.last_event, std::max<double>(state.started, timing_.run_began) + seconds);
  return true;
}

void Journal::retry_failed() {
  const auto retry = [&](TaskState& state) {
    if (!is_failure(state.outcome)) return;
    set_outcome(state, state.attempts > 0 ? Outcome::kRetry : Outcome::kPending);
    state.retries = 0;
  };
  for (TaskState& state : states_) retry(state);
  for (auto& [key, state] : unlisted_) retry(state);
}

void Journal::set_outcome(TaskState& state, Outcome outcome) {
  const bool is_listed = !states_.empty() && std::less_equal()(&states_.front(), &state) &&
                         std::less_equal()(&state, &states_.back());
  if (is_listed) {
    --counts_.at(static_cast<std::size_t>(state.outcome));
    ++counts_.at(static_cast<std::size_t>(outcome));
    const auto task = static_cast<int>(&state - states_.data());
    running_.erase(task);
    if (outcome == Outcome::kRunning) running_.insert(task);
  }
  state.outcome = outcome;
}

void Journal::record_start(int task, const Place& place) {
  const TaskState& state = states_[task];
  // A peer that found other inputs may have given the id away.
  const bool is_anothers = state.attempts == 0 ? is_used(state.id) : shared_ids_.contains(state.id);
  const std::string key = hex(tasks_.key(task));
  if (state.attempts == 0 && tasks_.campaign().directories_may_meet())
    append({{"directory", key}, {"hash", hex(directory_hash(directory_of(task)))}});
  append({{"start", key},
          {"id", is_anothers ? highest_id_ + 1 : state.id},
          {"time", static_cast<std::uint32_t>(os::wall_time())},
          {"host", place.host},
          {"gpus", place.gpus}});
}

void Journal::record_end(int task, const TaskEnd& end) {
  Record record{{"end", hex(tasks_.key(task))},
                {"state", outcome_name(end.outcome)},
                {"status", end.status},
                {"seconds", std::round(end.seconds * 1000) / 1000},
                {"variables", sformat("{:x}", variables_.value_or(0))}};
  if (end.peak_mib > 0) record["peak_mib"] = end.peak_mib;
  if (end.out_of_memory) record["out_of_memory"] = true;
  if (end.log_start > 0) record["log_start"] = end.log_start;
  if (task < length(inputs_) && is_final(end.outcome)) {
    // Taken now, since a task may change its own input.
    const InputMark input = InputMark::of(tasks_.campaign().input(task));
    record["stamp"] = hex(input.stamp);
    record["content"] = hex(input.content);
  }
  append(record);
}

void Journal::record_sharing(const std::string& host, const std::string& text) {
  append({{"sharing", text}, {"host", host}});
}

void Journal::record_cancel(int task) {
  // Whoever runs it records its end.
  if (states_[task].outcome == Outcome::kRunning) return append({{"cancel", hex(tasks_.key(task))}});
  record_end(task, {Outcome::kCancelled});
}

void Journal::record_promotion(int task) { append({{"first", hex(tasks_.key(task))}}); }

Ints Journal::take_promotions() {
  Ints tasks;
  std::erase_if(promoted_, [&](std::uint64_t key) {
    const int task = tasks_.find(key);
    if (task >= 0) tasks.push_back(task);
    return task >= 0;
  });
  return tasks;
}

std::string Journal::log_path(int task) const {
  // The key keeps the logs from before a --fresh, and those of ids that several have had.
  const auto name = log_names_.find(tasks_.key(task));
  const int id = states_[task].id;
  return sformat("{}/logs/{}{}-{}.log", directory_,
                 id > last_plain_log_ ? sformat("{}/", id - id % kLogsInDirectory) : "", id,
                 name == log_names_.end() ? sformat("{:06x}", tasks_.key(task) & 0xffffffU) : name->second);
}

std::string Journal::name_of(int task) const {
  return sformat("task {} ({})", states_[task].id, quoted(shown(task)));
}

}  // namespace gpuseat::batch
