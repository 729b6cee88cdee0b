#include "batch/crew.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <span>

#include "base/error.h"
#include "launch/attachment.h"
#include "os/binding.h"

namespace gpuseat::batch {
namespace {

using os::Deadline;
using os::Milliseconds;

constexpr std::size_t kTableBytes = kMostRanks * sizeof(pid_t);
constexpr int kClaimDescriptor = 100;  // above those that shell scripts name

bool group_exists(pid_t group) { return ::kill(-group, 0) == 0; }

/// A launcher gives its ranks groups of their own.
bool descends_from(pid_t process, const Ints& groups) {
  for (auto status = os::process_status(process); status; status = os::process_status(status->parent)) {
    if (holds(groups, ::getpgid(status->id.pid))) return true;
  }
  return false;
}

void signal_groups(const launch::Launch& launch, const Ints& groups, int signal) {
  if (groups.empty()) return;
  launch::terminate_clients(launch, [&](pid_t client) { return descends_from(client, groups); });
  for (const pid_t group : groups) {
    ::kill(-group, signal);
    ::kill(-group, SIGCONT);
  }
}

int guard(const launch::Launch& launch, const os::Descriptor& lifeline, const pid_t* table) {
  os::keep_only_descriptors({lifeline.get(), -1, -1});
  ::prctl(PR_SET_NAME, "gpuseat-guard");
  static_cast<void>(os::Descriptor(::dup(STDIN_FILENO)).read_all(1));
  Ints groups = filtered(Ints(table, table + kMostRanks), [](pid_t group) { return group > 0; });
  signal_groups(launch, groups, SIGTERM);
  const Deadline grace(Milliseconds(2000));
  for (os::Backoff backoff; !groups.empty() && backoff.wait(grace);) groups = filtered(groups, group_exists);
  signal_groups(launch, groups, SIGKILL);
  return 0;
}

/// What a child of vfork needs, made beforehand: it shares our memory, and may not allocate.
struct Prepared {
  const Assignment& assignment;
  const Plan& plan;
  std::vector<char*> arguments;
  std::vector<char*> entries;
  pid_t* announce;
};

[[noreturn]] void give_up(const char* what, const char* name, int status) {
  for (const std::string_view text : {"gpuseat: cannot ", what, name, "\n"}) {
    if (::write(STDERR_FILENO, text.data(), text.size()) < 0) break;
  }
  ::_exit(status);
}

[[noreturn]] void become_member(const Prepared& prepared, const os::HeldSignals& signals) {
  const Assignment& assignment = prepared.assignment;
  ::setpgid(0, 0);
  *prepared.announce = ::getpid();
  if (assignment.claim >= 0) ::fcntl(assignment.claim, F_DUPFD, kClaimDescriptor);
  ::dup2(assignment.output, STDOUT_FILENO);
  ::dup2(assignment.output, STDERR_FILENO);
  ::close(STDIN_FILENO);
  ::open("/dev/null", O_RDONLY);
  if (!assignment.directory.empty() && ::chdir(assignment.directory.c_str()) != 0)
    give_up("enter ", assignment.directory.c_str(), kStatusFailure);
  if (const Seat* seat = assignment.seat) {
    const MemoryPolicy policy = seat->numa.empty() ? MemoryPolicy::kNone : prepared.plan.options.memory;
    if (policy == MemoryPolicy::kLocal) static_cast<void>(os::prefer_memory(seat->numa));
    if (policy == MemoryPolicy::kBind && !os::bind_memory(seat->numa))
      give_up("bind ", "memory", kStatusFailure);
    if (!prepared.plan.allocation.cores.keep && !seat->cpus.empty() && !os::set_affinity(seat->cpus))
      give_up("bind ", "cores", kStatusFailure);
  }
  signals.release();
  ::execvpe(prepared.arguments.front(), prepared.arguments.data(), prepared.entries.data());
  if (errno == ENOENT) give_up("find the program ", prepared.arguments.front(), kStatusNotFound);
  give_up("run ", prepared.arguments.front(), kStatusNotExecutable);
}

/// fork would copy the page tables of a million tasks for each one.
pid_t spawn(const Prepared& prepared, const os::HeldSignals& signals) {
  const pid_t child = ::vfork();                     // NOLINT(clang-analyzer-security.insecureAPI.vfork)
  if (child == 0) become_member(prepared, signals);  // NOLINT(clang-analyzer-unix.Vfork)
  return child;
}

}  // namespace

void Crew::Unmap::operator()(pid_t* table) const { ::munmap(table, kTableBytes); }

Crew::Crew(const launch::Launch& launch)
    : launch_(launch),
      signals_({SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE}) {
  void* table = ::mmap(nullptr, kTableBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (table == MAP_FAILED) throw Error("out of memory", "free some");  // NOLINT(performance-no-int-to-ptr)
  groups_.reset(static_cast<pid_t*>(table));
  os::Pipe lifeline = os::make_pipe();
  os::fork_detached([&] { return guard(launch, lifeline.read_end, groups_.get()); });
  lifeline_ = std::move(lifeline.write_end);
  // What a task leaves running comes to us, so that its end is an event too.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
}

pid_t Crew::start(const Assignment& assignment) {
  const std::span groups(groups_.get(), kMostRanks);
  const auto slot = static_cast<int>(std::find(groups.begin(), groups.end(), 0) - groups.begin());
  Strings arguments = assignment.command;
  Strings entries = assignment.env.entries();
  const pid_t child =
      slot == kMostRanks
          ? -1
          : spawn({assignment, launch_.plan, os::pointers(arguments), os::pointers(entries), &groups[slot]},
                  signals_);
  if (child < 0)
    throw Error("cannot start a process: " + errno_text(errno), "use fewer slots, or raise `ulimit -u`");
  members_[child].slot = slot;
  return child;
}

void Crew::stop(const Ints& pids, Milliseconds grace) {
  // The caller may not have handled the end of some yet.
  const Ints living = filtered(pids, [&](pid_t pid) { return members_.contains(pid); });
  for (const pid_t pid : living) members_.at(pid).kill_at.emplace(grace);
  signal_groups(launch_, living, SIGTERM);
}

void Crew::collect(Events& events) {
  int status = 0;
  for (pid_t child = 0; (child = ::waitpid(-1, &status, WNOHANG)) > 0;) {
    if (const auto member = members_.find(child); member != members_.end())
      member->second.status = os::shell_status(status);
  }
  Ints overdue;
  std::erase_if(members_, [&](const auto& entry) {
    const auto& [pid, member] = entry;
    const bool gone = member.status && !group_exists(pid);
    if (!gone && member.kill_at && member.kill_at->passed()) overdue.push_back(pid);
    if (!gone) return false;
    groups_.get()[member.slot] = 0;
    events.ended.emplace_back(pid, *member.status);
    return true;
  });
  for (const pid_t pid : overdue) members_.at(pid).kill_at.reset();
  signal_groups(launch_, overdue, SIGKILL);
}

Crew::Events Crew::wait(const Deadline& deadline) {
  Events events;
  for (auto signal = signals_.next(deadline); signal; signal = signals_.next(Deadline(Milliseconds(0)))) {
    // Writes that fail say so themselves.
    if (*signal != SIGCHLD && *signal != SIGPIPE && *signal != SIGXFSZ) events.signals.push_back(*signal);
  }
  collect(events);
  return events;
}

}  // namespace gpuseat::batch
