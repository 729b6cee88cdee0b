#include "reserve/jobs.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "ledger/ledger.h"
#include "os/files.h"

namespace gpuseat::reserve {
namespace {

constexpr std::array<std::string_view, 8> kJobStateNames{"waiting", "running",   "done",    "failed",
                                                         "timeout", "cancelled", "skipped", "interrupted"};
/// More than exec takes of arguments and variables.
constexpr std::size_t kLargestRecord = 32 * os::kMebibyte;

/// Ends in NUL, the one byte that no argument or variable holds.
std::string field(std::string_view key, std::string_view value) {
  return sformat("{} {}{}", key, value, '\0');
}

void read_event(Job& job, std::string& boot, std::string_view key, Strings values) {
  values.resize(3);
  if (key == "queued") {
    boot = values[0];
    job.process = {to_int(values[1]).value_or(0), to_uint64(values[2]).value_or(0)};
    job.state = JobState::kWaiting;
    job.started = job.ended = std::nullopt;
    job.status.reset();
    job.gpus.clear();
  } else if (key == "started") {
    job.state = JobState::kRunning;
    job.started = to_double(values[0]);
    job.gpus = values[1];
  } else if (key == "ended") {
    job.ended = to_double(values[0]);
    job.state = static_cast<JobState>(std::find(kJobStateNames.begin(), kJobStateNames.end() - 1, values[1]) -
                                      kJobStateNames.begin());
    job.status = to_int(values[2]);
  }
}

}  // namespace

std::string_view job_state_name(JobState state) { return kJobStateNames.at(static_cast<std::size_t>(state)); }

Job parse_job(std::string_view text,
              const std::function<bool(const std::string& boot, const os::ProcessId&)>& runs) {
  if (!text.starts_with(field("gpuseat-job", std::to_string(kJobVersion))))
    throw Error("it is damaged, or of a newer release", "remove it, or use that release");
  Job job;
  std::string boot;
  std::string variables;
  for (std::size_t end = 0; (end = text.find('\0')) != std::string_view::npos; text.remove_prefix(end + 1)) {
    const std::string_view key = text.substr(0, std::min(text.find(' '), end));
    const std::string value(text.substr(0, end).substr(std::min(key.size() + 1, end)));
    if (key == "submitted") job.submitted = to_double(value).value_or(0);
    if (key == "directory") job.directory = value;
    if (key == "umask") job.umask = to_int(value, 8).value_or(0077);
    if (key == "argument") job.arguments.push_back(value);
    if (key == "command") job.command = value;
    if (key == "after") job.after.push_back(value);
    if (key == "variable") variables += value + '\0';
    if (key == "queued" || key == "started" || key == "ended") read_event(job, boot, key, words(value));
  }
  if (job.command.empty()) throw Error("it is cut short", "remove it");
  job.env = Environment::from_block(variables);
  if (!job.is_over() && !runs(boot, job.process)) job.state = JobState::kInterrupted;
  return job;
}

JobStore::JobStore(const Environment& env) {
  const std::string state = env.get("XDG_STATE_HOME");
  if (state.empty() && env.get("HOME").empty())
    throw Error("HOME is not set, so there is no place for jobs", "set it, or XDG_STATE_HOME");
  // Homes are often shared between machines.
  directory_ = os::absolute_path(sformat(
      "{}/gpuseat/jobs/{}", state.empty() ? env.get("HOME") + "/.local/state" : state, os::host_name()));
}

Error JobStore::cannot_write() const {
  return {sformat("cannot write a job's files in {}: {}", quoted(directory_), errno_text(errno)),
          "free some space there, or name another place with XDG_STATE_HOME"};
}

void JobStore::add(const std::string& id, const std::string& fields, int flags) const {
  const os::Descriptor file = os::Descriptor::open(record_path(id), O_WRONLY | O_APPEND | flags);
  if (!file || !file.write_all(fields)) throw cannot_write();
}

void JobStore::create(const Job& job) const {
  if (!os::exists(directory_) &&
      (!os::make_directories(directory_) || ::chmod(directory_.c_str(), 0700) != 0))
    throw cannot_write();
  std::string text = field("gpuseat-job", std::to_string(kJobVersion)) +
                     field("submitted", sformat("{:.6f}", job.submitted)) +
                     field("directory", job.directory) + field("umask", sformat("{:o}", job.umask));
  for (const std::string& argument : job.arguments) text += field("argument", argument);
  for (const std::string& id : job.after) text += field("after", id);
  for (const std::string& variable : job.env.entries()) text += field("variable", variable);
  add(job.id, text + field("command", job.command), O_CREAT | O_EXCL);
}

void JobStore::note_queued(const std::string& id) const {
  const os::ProcessId own = os::own_process();
  add(id, field("queued", sformat("{} {} {}", ledger::boot_id(), own.pid, own.started)));
}

void JobStore::note_started(const std::string& id, const std::string& gpus) const {
  add(id, field("started", sformat("{:.3f} {}", os::wall_time(), gpus)));
}

void JobStore::note_ended(const std::string& id, JobState state, std::optional<int> status) const {
  add(id, field("ended", sformat("{:.3f} {} {}", os::wall_time(), job_state_name(state),
                                 status ? std::to_string(*status) : "-")));
}

void JobStore::sync(const std::string& id) const {
  ::fsync(os::Descriptor::open(record_path(id), O_RDONLY).get());
}

void JobStore::remove(const std::string& id) const {
  ::unlink(record_path(id).c_str());
  ::unlink(log_path(id).c_str());
}

os::Descriptor JobStore::open_log(const std::string& id) const {
  os::Descriptor log = os::Descriptor::open(log_path(id), O_WRONLY | O_CREAT | O_APPEND);
  if (!log) throw cannot_write();
  return log;
}

Job JobStore::find(const std::string& id) const {
  const auto read = [&] {
    auto text = ledger::is_id(id) ? os::read_file(record_path(id), kLargestRecord) : std::nullopt;
    if (!text)
      throw Error(sformat("you have submitted no job {} on this host", quoted(id)),
                  "see `gpuseat queue history`");
    return std::move(*text);
  };
  const auto runs = [](const std::string& boot, const os::ProcessId& process) {
    return boot == ledger::boot_id() && os::is_running(process);
  };
  Job job;
  // Read again if it looks interrupted: it may have written its end and gone since.
  for (int reading = 0; reading < 2 && job.state == JobState::kInterrupted && !job.ended; ++reading) {
    const std::string text = read();
    try {
      job = parse_job(text, runs);
    } catch (const Error& error) {
      throw Error(sformat("cannot read {}: {}", quoted(record_path(id)), error.cause()), error.remedy());
    }
  }
  job.id = id;
  return job;
}

std::vector<Job> JobStore::all(const std::function<void(const Error&)>& on_damage) const {
  std::vector<Job> jobs;
  for (const std::string& name : os::list_directory(directory_)) {
    try {
      if (!name.ends_with(".job")) continue;
      jobs.push_back(find(name.substr(0, name.rfind('.'))));
      jobs.back().env = {};  // thousands of them would take much memory
    } catch (const Error& error) {
      on_damage(error);
    }
  }
  std::sort(jobs.begin(), jobs.end(),
            [](const Job& one, const Job& other) { return one.submitted < other.submitted; });
  return jobs;
}

}  // namespace gpuseat::reserve
