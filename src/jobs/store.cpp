#include "jobs/store.h"

#include <fcntl.h>
#include <unistd.h>

#include <ctime>
#include <set>

#include "exec/stop.h"
#include "ledger/ledger.h"
#include "os/file_watch.h"
#include "os/files.h"

namespace gpuseat::jobs {
namespace {

constexpr std::string_view kJobSuffix = ".job";
constexpr double kLongestLockSeconds = 60;

/// The last attempt's request has the job's id, and lasts until all of its tree has gone.
void await_last_request(const ledger::Ledger& ledger, const std::string& id) {
  ledger.sweep(true);
  const os::Deadline deadline = os::Deadline::after(2 * exec::kGraceSeconds);
  for (os::Backoff backoff; ledger.find(id);) {
    if (!backoff.wait(deadline)) throw Error("what it started still runs", "see `gpuseat queue`");
  }
  // A killed guard leaves its files, and may have gone only since the last sweep.
  if (os::exists(ledger.path_of(id))) ledger.sweep(true);
  if (os::exists(ledger.path_of(id)))
    throw Error(sformat("request {} is still in the ledger", id), "try again in a minute");
}

}  // namespace

Error no_such_job(const std::string& word) {
  return {sformat("you have submitted no job {} on this host", quoted(word)), "see `gpuseat queue history`"};
}

std::optional<JobStore> JobStore::usual(const Environment& env) {
  const std::string state = env.get("XDG_STATE_HOME");
  if (state.empty() && env.get("HOME").empty()) return std::nullopt;
  // Homes are often shared between machines.
  return JobStore(
      os::absolute_path(sformat("{}/gpuseat/jobs/{}",
                                state.empty() ? env.get("HOME") + "/.local/state" : state, os::host_name())),
      env);
}

Error JobStore::cannot_write() const {
  return {sformat("cannot write a job's files in {}: {}", quoted(directory_), errno_text(errno)),
          "free some space there, or name another place with XDG_STATE_HOME"};
}

const std::string& JobStore::context() const {
  if (context_.empty()) context_ = own_context(env_);
  return context_;
}

os::Descriptor JobStore::lock_queues() const {
  os::Descriptor directory = os::Descriptor::open(queue_path(""), O_RDONLY | O_DIRECTORY);
  if (!directory || !directory.lock(os::Deadline::after(kLongestLockSeconds))) {
    throw Error(sformat("cannot lock {}: {}", quoted(queue_path("")), errno_text(errno)),
                "let a stopped `gpuseat submit` go on, or name another place with XDG_STATE_HOME");
  }
  return directory;
}

std::vector<QueueLog> JobStore::queues(int flags) const {
  std::vector<QueueLog> found;
  for (const std::string& name : os::list_directory(queue_path(""), boot_prefix())) {
    try {
      if (auto queue = QueueLog::open(queue_path(name), flags)) found.push_back(std::move(*queue));
    } catch (const Error&) {
      continue;  // its jobs are then interrupted
    }
  }
  return found;
}

void JobStore::enqueue(const SubmittedJob& job, const std::function<void(const JobAttempt&)>& write) const {
  const ResolvedTask& task = job.task.value();
  JobAttempt attempt{.since = static_cast<std::uint64_t>(std::time(nullptr)),
                     .priority = task.terms.priority,
                     .time_limit = task.terms.time_limit_seconds};
  for (const std::string& id : job.after) {
    const auto other = find(id);
    if (other ? other->state != JobState::kDone : holds(job.awaits, id)) attempt.awaits.push_back(id);
  }
  for (const std::string& directory : {directory_, queue_path("")}) {
    if (!os::exists(directory) && (!os::make_directories(directory) || ::chmod(directory.c_str(), 0700) != 0))
      throw cannot_write();
  }
  os::Descriptor lock = lock_queues();
  // A job is run by the build that has checked it, also after an upgrade.
  const auto build = os::file_status("/proc/self/exe");
  const std::string prefix = sformat(
      "{}-{}-", context(), digest(sformat("{} {}", build ? build->st_ino : 0, task.ledger_directory)));
  const Strings names = os::list_directory(queue_path(""), prefix);
  auto queue = names.empty() ? std::nullopt : QueueLog::open(queue_path(names.front()), O_RDWR);
  if (!queue) queue = QueueLog::create(queue_path(prefix + ledger::random_id()));
  // In this order, no kill leaves a job that no dispatcher knows of, or a queue that none removes.
  queue->start_dispatcher(directory_, env_);
  const auto leave = [&] {
    lock.close();
    queue->await_dispatcher();
  };
  try {
    queue->tell(job.id);
    attempt.queue = queue->name();
    attempt.arrival = ledger::nanoseconds_since_boot();
    write(attempt);
  } catch (const Error&) {
    leave();
    throw;
  }
  leave();
}

std::string JobStore::submit(SubmittedJob job) const {
  do {
    job.id = ledger::random_id();
  } while (os::exists(record_path(job.id)));
  job.awaits = job.after;
  enqueue(job, [&](const JobAttempt& attempt) {
    static_cast<JobAttempt&>(job) = attempt;
    try {
      static_cast<void>(open_log(job.id));
      JobFile::create(record_path(job.id), job);
    } catch (const Error&) {
      ::unlink(log_path(job.id).c_str());
      throw;
    }
  });
  return job.id;
}

void JobStore::requeue(const std::string& id,
                       const std::function<ResolvedTask(const SubmittedJob&)>& resolve) const {
  auto file = open(id, O_RDWR);
  if (!file) throw no_such_job(id);
  const auto ended_job = [&] {
    SubmittedJob job = read(*file);
    if (!job.is_over()) throw Error("it has not ended", "see `gpuseat queue`");
    return job;
  };
  SubmittedJob job = ended_job();
  if (!os::exists(job.directory))
    throw Error(sformat("its directory {} is gone", quoted(job.directory)),
                "make it again, or submit the job anew");
  if (!job.task) file->convert(job.task.emplace(resolve(job)));
  await_last_request(ledger::Ledger(job.task->ledger_directory), id);
  enqueue(job, [&](const JobAttempt& attempt) {
    const os::ByteLock lock = file->lock();
    ended_job();
    file->note_queued(attempt);
  });
}

bool JobStore::change_waiting(const std::string& id,
                              const std::function<void(const SubmittedJob&, JobFile&)>& change) const {
  auto file = open(id, O_RDWR);
  // Also one that only a dispatcher in another context could start.
  const auto waiting_job = [&] {
    SubmittedJob job = file->read([](const std::string&) { return true; });
    return job.state == JobState::kWaiting && !job.has_process ? std::optional(std::move(job)) : std::nullopt;
  };
  if (!file || !waiting_job()) return false;
  {
    const os::ByteLock lock = file->lock();
    const auto job = waiting_job();
    if (!job) return false;
    change(*job, *file);
  }
  if (waiting_job()) tell_dispatchers(id, std::nullopt);
  return true;
}

bool JobStore::end_waiting(const std::string& id, JobState state, const std::optional<Error>& why) const {
  return change_waiting(id, [&](const SubmittedJob&, JobFile& file) {
    if (why) remark(id, "error", *why);
    end(id, file, state, why && state == JobState::kFailed ? std::optional(why->status()) : std::nullopt);
  });
}

void JobStore::end(const std::string& id, JobFile& file, JobState state, std::optional<int> status) const {
  file.note_ended(state, status);
  tell_dispatchers(id, state);
}

void JobStore::tell_dispatchers(const std::string& id, std::optional<JobState> ending) const {
  for (QueueLog& queue : queues(O_RDWR)) {
    try {
      queue.tell(id, ending);
    } catch (const Error&) {
      continue;  // on a full disk it finds out from the job's own file, a little later
    }
  }
}

void JobStore::revive() const {
  for (const std::string& name : os::list_directory(queue_path(""))) {
    if (!name.starts_with(boot_prefix())) ::unlink(queue_path(name).c_str());
  }
  for (const QueueLog& queue : queues(O_RDONLY)) {
    if (!queue.has_dispatcher() && queue.name().starts_with(context()) &&
        queue.start_dispatcher(directory_, env_))
      queue.await_dispatcher();
  }
}

void JobStore::await_dispatchers() const {
  for (const QueueLog& queue : queues(O_RDONLY)) queue.await_dispatcher();
}

void JobStore::settle() const {
  // A notice of no job asks for an answer, which also tells a live dispatcher from one that is just dying.
  tell_dispatchers("", std::nullopt);
  await_dispatchers();
  revive();
}

SubmittedJob JobStore::await_end(const std::string& id, double seconds,
                                 const std::function<void()>& on_look) const {
  std::optional<os::FileWatch> watch;
  auto file = open(id, O_RDONLY);
  if (!file) throw no_such_job(id);
  for (os::Backoff backoff;;) {
    SubmittedJob job = read(*file);
    on_look();
    if (job.is_over() && !job.has_process && !os::is_running(job.process)) return job;
    if (job.is_over()) {
      backoff.wait(os::Deadline::never());
    } else if (!os::exists(record_path(id))) {
      throw no_such_job(id);
    } else if (watch) {
      watch->wait(seconds);
      revive();
    } else {
      watch.emplace(record_path(id));
    }
  }
}

std::optional<JobFile> JobStore::open(const std::string& id, int flags) const {
  return ledger::is_id(id) ? JobFile::open(record_path(id), id, flags) : std::nullopt;
}

SubmittedJob JobStore::read(JobFile& file) const {
  return file.read([&](const std::string& name) {
    const auto queue = name.empty() ? std::nullopt : QueueLog::open(queue_path(name), O_RDONLY);
    return queue && (queue->has_dispatcher() || name.starts_with(context()));
  });
}

std::optional<SubmittedJob> JobStore::find(const std::string& id) const {
  auto file = open(id, O_RDONLY);
  return file ? std::optional(read(*file)) : std::nullopt;
}

Strings JobStore::ids() const {
  Strings found;
  os::visit_directory(directory_, [&](std::string_view name) {
    if (name.ends_with(kJobSuffix)) found.emplace_back(name.substr(0, name.size() - kJobSuffix.size()));
  });
  return found;
}

std::vector<SubmittedJob> JobStore::find_all(const Strings& ids,
                                             const std::function<void(const Error&)>& on_damage) const {
  std::vector<SubmittedJob> jobs;
  for (const std::string& id : ids) {
    try {
      // Thousands of sets of variables would take much memory.
      if (auto job = find(id)) jobs.emplace_back(std::move(*job)).variables = Strings();
    } catch (const Error& error) {
      on_damage(error);
    }
  }
  std::ranges::sort(jobs, {}, &SubmittedJob::submitted);
  return jobs;
}

std::vector<SubmittedJob> JobStore::all(const std::function<void(const Error&)>& on_damage) const {
  return find_all(ids(), on_damage);
}

std::vector<SubmittedJob> JobStore::unfinished() const {
  std::set<std::string> told;
  for (QueueLog& queue : queues(O_RDONLY)) {
    std::set<std::string> open;
    queue.read([&](const std::string& id, std::optional<JobState> ending) {
      if (ending) open.erase(id);
      if (!ending) open.insert(id);
    });
    told.merge(open);
  }
  return filtered(find_all({told.begin(), told.end()}, [](const Error&) {}),
                  [](const SubmittedJob& job) { return !job.is_over(); });
}

os::Descriptor JobStore::open_log(const std::string& id) const {
  os::Descriptor log = os::Descriptor::open(log_path(id), O_WRONLY | O_CREAT | O_APPEND);
  if (!log) throw cannot_write();
  return log;
}

void JobStore::remark(const std::string& id, std::string_view kind, const Error& error) const {
  static_cast<void>(os::Descriptor::open(log_path(id), O_WRONLY | O_CREAT | O_APPEND)
                        .write_all(sformat("gpuseat: {}: {}\n", kind, error.what())));
}

}  // namespace gpuseat::jobs
