#include "jobs/job.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <nlohmann/json.hpp>

#include "ledger/ledger.h"
#include "migrate/job.h"
#include "os/files.h"

namespace gpuseat::jobs {
namespace {

using record::Record;

constexpr record::Format kJobFormat{"gpuseat-job", 2,
                                    "free some space there, or name another place with XDG_STATE_HOME"};
constexpr std::array<std::string_view, 8> kJobStateNames{"waiting", "running",   "done",    "failed",
                                                         "timeout", "cancelled", "skipped", "interrupted"};
constexpr std::array<std::string_view, 5> kLevelNames{"flag", "variable", "profile", "user", "site"};
/// For the records of its start and its end.
constexpr std::size_t kRoomToEnd = 1024;
/// More than exec takes of arguments and variables.
constexpr std::size_t kLargestOldJob = 32 * os::kMebibyte;

// The bytes of a job's file that are locked.
constexpr std::uint64_t kProcessByte = 0;
constexpr std::uint64_t kChangeByte = 1;

/// With Loader, lets one list of keys serve for writing and for reading.
struct Saver {
  Record record;

  void operator()(const char* key, const auto& value) { record[key] = value; }
  template <typename Value>
  void operator()(const char* key, const std::optional<Value>& value) {
    if (value) record[key] = *value;
  }
};

struct Loader {
  const Record& record;

  void operator()(const char* key, auto& value) const {
    if (record.contains(key)) record[key].get_to(value);
  }
  template <typename Value>
  void operator()(const char* key, std::optional<Value>& value) const {
    value = record.contains(key) ? std::optional(record[key].get<Value>()) : std::nullopt;
  }
};

void submitted_fields(auto&& field, auto& job) {
  field("time", job.submitted);
  field("name", job.name);
  field("command", job.command);
  field("directory", job.directory);
  field("umask", job.umask);
  field("after", job.after);
  field("variables", job.variables);
}

void task_fields(auto&& field, auto& task) {
  field("command", task.command);
  field("on_end", task.on_end);
  field("ledger", task.ledger_directory);
  field("history", task.terms.history_directory);
  field("count", task.terms.count);
  field("most", task.terms.most);
  field("background", task.terms.background);
  field("lend_after", task.terms.lend_after_seconds);
  field("lending_asked_by", task.terms.lending_flag);
  field("max_gpus", task.terms.caps.gpus);
  field("max_jobs", task.terms.caps.requests);
  field("admin_group", task.terms.admin_group);
  field("least_memory_mib", task.terms.least_memory_mib);
  field("asked_by", task.terms.origin);
  field("wait", task.terms.patience_seconds);
  field("time_limit", task.terms.time_limit_seconds);
  field("warn_signal", task.terms.warn_signal);
  field("priority", task.terms.priority);
  field("site_shares_cards", task.terms.admits_other_users);
  field("ignored_programs", task.terms.ignored_programs);
  field("cards", task.request.cards);
  field("labels", task.request.labels);
  field("card_memory_mib", task.request.memories);
  field("other_users", task.request.admits_other_users);
}

void part_fields(auto&& field, auto& part) {
  field("fraction", part.fraction);
  field("memory_mib", part.memory_mib);
}

void recording_fields(auto&& field, auto& recording) {
  field("report", recording.directory);
  field("report_interval", recording.interval);
  field("report_flags", recording.flags);
}

void queued_fields(auto&& field, auto& attempt) {
  field("queue", attempt.queue);
  field("arrival", attempt.arrival);
  field("time", attempt.since);
  field("priority", attempt.priority);
  field("time_limit", attempt.time_limit);
  field("awaits", attempt.awaits);
  field("displaced", attempt.times_displaced);
}

Record task_record(const ResolvedTask& task) {
  Saver saver{{{"event", "task"}, {"cpus", task.cpus.list()}, {"seating", Record::array()}}};
  task_fields(saver, task);
  if (task.terms.part) part_fields(saver, *task.terms.part);
  if (task.recording) recording_fields(saver, *task.recording);
  Strings names{"warn-signal", "profile-per-gpu", "profile-gpu-model"};
  for (const config::OptionSpec& option : config::seat_options()) names.emplace_back(option.name);
  for (const std::string& name : names) {
    for (const config::Setting& setting : task.seating.every(name)) {
      saver.record["seating"].push_back({{"key", name},
                                         {"values", setting.values},
                                         {"origin", setting.origin},
                                         {"level", kLevelNames.at(static_cast<std::size_t>(setting.level))}});
    }
  }
  return std::move(saver.record);
}

std::optional<ResolvedTask> task_of(const Record& record) {
  ResolvedTask task;
  task_fields(Loader{record}, task);
  if (record.contains("fraction")) part_fields(Loader{record}, task.terms.part.emplace());
  if (record.contains("report"))
    recording_fields(Loader{record},
                     task.recording.emplace(monitor::RecordRequest{.kind = "run", .command = task.command}));
  task.cpus = IdSet::from_list(record.value("cpus", "")).value_or(IdSet());
  for (const Record& setting : record.at("seating")) {
    const auto* level =
        std::find(kLevelNames.begin(), kLevelNames.end() - 1, setting.at("level").get<std::string>());
    task.seating.offer(setting.at("key"), {setting.at("values"), setting.at("origin"),
                                           static_cast<config::Level>(level - kLevelNames.begin())});
  }
  task.seating.offer(config::kCommandSetting, {task.command, "the program"});
  const bool is_sound = !task.command.empty() && task.terms.count >= 0 &&
                        task.terms.count <= length(task.request.cards) &&
                        task.request.labels.size() == task.request.cards.size();
  return is_sound ? std::optional(std::move(task)) : std::nullopt;
}

Record queued_record(const JobAttempt& attempt) {
  Saver saver{{{"event", "queued"}}};
  queued_fields(saver, attempt);
  return std::move(saver.record);
}

bool apply_record(const Record& record, SubmittedJob& job) {
  const Loader field{record};
  const std::string event = record.at("event");
  if (event == "submitted") {
    submitted_fields(field, job);
    field("arguments", job.arguments);
  } else if (event == "task") {
    return (job.task = task_of(record)).has_value();
  } else if (event == "queued") {
    queued_fields(field, static_cast<JobAttempt&>(job) = {});
  } else if (event == "changed") {
    field("priority", job.priority);
    field("time_limit", job.time_limit);
  } else if (event == "succeeded") {
    std::erase(job.awaits, record.at("job").get<std::string>());
  } else if (event == "started") {
    job.state = JobState::kRunning;
    field("time", job.started);
    field("gpus", job.gpus);
    field("pid", job.process.pid);
    field("pid_started", job.process.started);
  } else if (event == "ended") {
    job.state = job_state_named(record.at("state").get<std::string>());
    field("time", job.ended);
    field("status", job.status);
  } else if (event == "on-end") {
    job.has_run_on_end = true;
  }
  return true;
}

}  // namespace

std::string_view job_state_name(JobState state) { return kJobStateNames.at(static_cast<std::size_t>(state)); }

JobState job_state_named(std::string_view name) {
  return static_cast<JobState>(std::find(kJobStateNames.begin(), kJobStateNames.end() - 1, name) -
                               kJobStateNames.begin());
}

Environment SubmittedJob::environment() const { return Environment::from_block(join(variables, {"\0", 1})); }

ledger::Entry SubmittedJob::request() const {
  ledger::Entry entry = task.value().request;
  entry.id = id;
  entry.user = ::geteuid();
  entry.is_queued_job = true;
  reserve::write_terms(task.value().terms, entry);
  std::tie(entry.arrival, entry.since, entry.priority, entry.time_limit) =
      std::tie(arrival, since, priority, time_limit);
  if (!awaits.empty()) {
    entry.unavailable = entry.cards;
    entry.obstacle = "after job " + awaits.front();
  }
  return entry;
}

void JobFile::create(const std::string& path, const SubmittedJob& job) {
  Saver submitted{{{"event", "submitted"}}};
  submitted_fields(submitted, job);
  const std::array records{std::move(submitted.record), task_record(job.task.value()), queued_record(job)};
  const record::Log log = record::Log::create(path, kJobFormat, records);
  try {
    log.reserve(kRoomToEnd);
  } catch (const Error&) {
    ::unlink(path.c_str());
    throw;
  }
}

std::optional<JobFile> JobFile::open(const std::string& path, const std::string& id, int flags) {
  JobFile file;
  file.path_ = path;
  file.job_.id = id;
  if (os::Descriptor::open(path, O_RDONLY).read_all(0).value_or("").starts_with(migrate::kJobV1Heading))
    return file;
  file.log_ = record::Log::open(path, kJobFormat, flags);
  return file.log_ ? std::optional(std::move(file)) : std::nullopt;
}

std::vector<Record> JobFile::converted() const {
  const auto runs = [](const std::string& boot, const os::ProcessId& process) {
    return boot == ledger::boot_id() && os::is_running(process);
  };
  const auto text = [&] { return os::read_file(path_, kLargestOldJob).value_or(""); };
  // Read again, since its process may have written its end and gone meanwhile.
  for (std::string before = text();;) {
    std::vector<Record> records = migrate::convert_job(before, runs);
    if (const std::string now = text(); std::exchange(before, now) == now) return records;
  }
}

bool JobFile::catch_up() {
  bool has_news = false;
  if (log_) {
    log_->read([&](const Record& record) {
      has_news = true;
      return apply_record(record, job_);
    });
  } else {
    for (const Record& record : converted()) apply_record(record, job_);
  }
  if (job_.command.empty() || (log_ && !job_.task))
    throw record::Unreadable(sformat("{} is damaged", quoted(path_)), "remove it");
  return has_news;
}

SubmittedJob JobFile::read(const std::function<bool(const std::string& queue)>& is_served) {
  catch_up();
  bool is_abandoned = false;
  // What it wrote before it went counts.
  do {
    job_.has_process = log_ ? has_process() : !job_.is_over();
    is_abandoned =
        !job_.has_process && !job_.is_over() && (job_.state == JobState::kRunning || !is_served(job_.queue));
  } while (!job_.has_process && catch_up());
  SubmittedJob job = job_;
  if (is_abandoned) job.state = JobState::kInterrupted;
  return job;
}

bool JobFile::has_process() const { return os::is_byte_locked(log_.value().file(), kProcessByte); }

os::ByteLock JobFile::lock() const { return {log_.value().file(), kChangeByte}; }

os::Descriptor JobFile::claim() const {
  os::Descriptor file = os::Descriptor::open(path_, O_RDWR);
  if (!os::try_lock_bytes(file, kProcessByte, 1)) file.close();
  return file;
}

void JobFile::convert(const ResolvedTask& task) {
  std::vector<Record> records = converted();
  records.at(0).erase("arguments");
  records.insert(records.begin() + 1, task_record(task));
  record::Log::replace(path_, kJobFormat, 0600, [&](record::Log& log) { log.append_all(records); });
  log_ = record::Log::open(path_, kJobFormat, O_RDWR);
}

void JobFile::add_before_end(const Record& record) {
  log_.value().reserve(record.dump(-1, ' ', false, Record::error_handler_t::replace).size() + kRoomToEnd);
  log_.value().append(record);
}

void JobFile::note_queued(const JobAttempt& attempt) { add_before_end(queued_record(attempt)); }

void JobFile::note_changed(int priority, std::optional<double> time_limit) {
  Saver saver{{{"event", "changed"}, {"priority", priority}}};
  saver("time_limit", time_limit);
  add_before_end(saver.record);
}

void JobFile::note_succeeded(const std::string& predecessor) {
  add_before_end({{"event", "succeeded"}, {"job", predecessor}});
}

void JobFile::note_started(const std::string& gpus) {
  const os::ProcessId own = os::own_process();
  log_.value().append({{"event", "started"},
                       {"time", os::wall_time()},
                       {"gpus", gpus},
                       {"pid", own.pid},
                       {"pid_started", own.started}});
}

void JobFile::note_ended(JobState state, std::optional<int> status) {
  Saver saver{{{"event", "ended"}, {"time", os::wall_time()}, {"state", job_state_name(state)}}};
  saver("status", status);
  log_.value().append(saver.record);
}

void JobFile::note_on_end() { log_.value().append({{"event", "on-end"}}); }

void JobFile::sync() const {
  if (log_) log_->sync();
}

}  // namespace gpuseat::jobs
