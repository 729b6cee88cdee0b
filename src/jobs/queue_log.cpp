#include "jobs/queue_log.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "ledger/ledger.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/process_list.h"
#include "os/spawn.h"
#include "scheduler/job.h"

namespace gpuseat::jobs {
namespace {

constexpr record::Format kQueueFormat{"gpuseat-queue", 1,
                                      "free some space there, or name another place with XDG_STATE_HOME"};
/// A dispatcher and its standby hold a lock on this byte. The dispatcher locks one more for each byte of the
/// log that it has acted on.
constexpr std::uint64_t kDispatcherByte = 0;
/// It may have been stopped, and what it has been told is safe anyway.
constexpr double kLongestAnswerSeconds = 30;

}  // namespace

std::string boot_prefix() { return digest(ledger::boot_id()).substr(8) + "-"; }

std::string own_context(const Environment& env) {
  Strings facts{scheduler::find_job(env).name(), std::to_string(::getpriority(PRIO_PROCESS, 0)),
                os::read_file("/proc/self/limits").value_or("")};
  for (const char* name : {"root", "ns/mnt", "ns/pid", "ns/user", "ns/net", "ns/ipc"}) {
    const auto status = os::file_status(sformat("/proc/self/{}", name));
    facts.push_back(std::to_string(status ? status->st_ino : 0));
  }
  // Each login has a cgroup of its own, and they are all alike.
  for (const std::string& line : split(os::read_file("/proc/self/cgroup").value_or(""), '\n'))
    facts.push_back(line.substr(0, line.find("/session-")));
  for (const std::string& line : split(os::read_file("/proc/self/status").value_or(""), '\n')) {
    if (line.starts_with("Gid") || line.starts_with("Groups") || line.starts_with("NoNewPrivs"))
      facts.push_back(line);
  }
  return boot_prefix() + digest(join(facts, "\n"));
}

QueueLog QueueLog::create(const std::string& path) { return {path, record::Log::create(path, kQueueFormat)}; }

std::optional<QueueLog> QueueLog::open(const std::string& path, int flags) {
  auto log = record::Log::open(path, kQueueFormat, flags);
  return log ? std::optional(QueueLog(path, std::move(*log))) : std::nullopt;
}

bool QueueLog::is_removed() const { return !os::exists(path_); }
void QueueLog::remove() const { ::unlink(path_.c_str()); }
off_t QueueLog::size() const { return ::lseek(log_.file().get(), 0, SEEK_END); }

void QueueLog::tell(const std::string& id, std::optional<JobState> ending) {
  record::Record notice{{"job", id}};
  if (ending) notice["ended"] = job_state_name(*ending);
  log_.append(notice);
}

void QueueLog::read(const std::function<void(const std::string& id, std::optional<JobState> ending)>& visit) {
  read_size_ = size();
  log_.read([&](const record::Record& notice) {
    const std::string ending = notice.value("ended", "");
    visit(notice.at("job"), ending.empty() ? std::nullopt : std::optional(job_state_named(ending)));
    return true;
  });
}

void QueueLog::acknowledge() const { os::try_lock_bytes(log_.file(), kDispatcherByte + 1, read_size_); }

bool QueueLog::has_dispatcher() const { return os::is_byte_locked(log_.file(), kDispatcherByte); }

bool QueueLog::start_dispatcher(const std::string& store_directory, Environment env) const {
  const os::Descriptor lock = os::Descriptor::open(path_, O_RDWR);
  if (!os::try_lock_bytes(lock, kDispatcherByte, 1)) {
    if (errno == EAGAIN || errno == EACCES || !lock) return false;
    const std::string reason = errno_text(errno);
    remove();
    throw Error(sformat("cannot lock {}: {}", quoted(path_), reason),
                "name a place on a file system with locks, with XDG_STATE_HOME");
  }
  env.apply({{os::kDetachVariable, "1"}, {os::kWithinVariable, std::nullopt}});
  os::fork_detached([&] {
    os::keep_only_descriptors({-1, -1, -1, lock.get()});
    os::reset_signals({SIGHUP});
    static_cast<void>(os::set_affinity(os::cpuset()));
    return ::chdir("/") == 0 ? os::execute_self({kHelperCommand, kDispatchWord, store_directory, name()}, env)
                             : 1;
  });
  return true;
}

void QueueLog::await_dispatcher() const {
  const std::uint64_t last = kDispatcherByte + size();
  const os::Deadline deadline = os::Deadline::after(kLongestAnswerSeconds);
  for (os::Backoff backoff; !os::is_byte_locked(log_.file(), last) && has_dispatcher();) {
    if (!backoff.wait(deadline)) return;
  }
}

}  // namespace gpuseat::jobs
