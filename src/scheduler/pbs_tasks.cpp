#include "scheduler/pbs_tasks.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/word_list.h"
#include "os/files.h"
#include "os/signals.h"
#include "scheduler/backend.h"
#include "scheduler/pbs.h"

namespace gpuseat::scheduler {
namespace {

/// Where PBS gave a task one of these, the caller's own must not replace it.
constexpr std::string_view kOfTheHost = "PBS_* NCPUS TMPDIR *_VISIBLE_DEVICES CUDA_DEVICE_ORDER";
constexpr std::string_view kOneTask = "one";
constexpr std::size_t kLargestHandover = 64 * os::kMebibyte;

/// The caller's variables, in a private file that every host sees, since all may read a command's arguments.
/// Each ends in NUL. Tasks that fail add their statuses after the last.
class Handover {
 public:
  explicit Handover(Environment env) {
    const std::string directory = os::real_path(".");
    if (os::real_path(env.get("PWD")) != directory) env.set("PWD", directory);
    env.apply({{"HOSTNAME", std::nullopt}});
    if (pbs_backend().set_the_threads(env)) env.apply({{"OMP_NUM_THREADS", std::nullopt}});
    const std::string block = join(env.entries(), std::string(1, '\0')) + '\0';
    for (const std::string& place : {directory, env.get("HOME")}) {
      path_ = place + "/.gpuseat-variables-XXXXXX";
      const os::Descriptor file(::mkostemp(path_.data(), O_CLOEXEC));
      if (file && file.write_all(block) && ::fsync(file.get()) == 0) return;
      if (file) ::unlink(path_.c_str());
    }
    throw Error(
        sformat("the tasks' variables cannot be written to {}: {}", quoted(directory), errno_text(errno)),
        "run the job in a directory that you can write to");
  }
  Handover(const Handover&) = delete;
  Handover& operator=(const Handover&) = delete;
  ~Handover() { ::unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] std::optional<int> failure() const {
    const std::string text = os::read_file(path_, kLargestHandover).value_or("");
    const Strings statuses = words(text.substr(text.rfind('\0') + 1));
    return statuses.empty() ? std::nullopt : to_int(statuses.front());
  }

 private:
  std::string path_;
};

/// Returns a shell's status if that fails. It says why itself, since a forked child has nobody to throw to.
int become(const Strings& command, const Environment& env) {
  const int code = os::execute(command, env);
  static_cast<void>(
      os::Descriptor(STDERR_FILENO)
          .write_all(sformat("gpuseat: {}: error: {} cannot be started: {}; see that the job's PATH has it\n",
                             os::host_name(), quoted(command.front()), errno_text(code))));
  return code == ENOENT ? kStatusNotFound : kStatusNotExecutable;
}

/// Waits for a child that runs `body`, and outlives the signals that end a job.
int status_of(const std::function<int()>& body, bool passes_signals) {
  const os::ChildStatusGuard guard;
  const os::HeldSignals held({SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD});
  const pid_t child = os::fork_child([&] {
    held.release();
    return body();
  });
  const os::Descriptor signals(::fcntl(held.descriptor(), F_DUPFD_CLOEXEC, 0));
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    static_cast<void>(signals.wait_readable(os::Deadline::never()));
    for (const os::Signal& signal : held.take()) {
      if (passes_signals && signal.number != SIGCHLD) ::kill(child, signal.number);
    }
  }
  return os::shell_status(status);
}

/// From "pbsdsh: task 0x00000000 exit status 3", where a signal counts from 256.
std::optional<int> failure_in(const std::string& output) {
  for (const std::string& line : split(output, '\n')) {
    if (contains(line, " on spawn") || contains(line, "spawn failed")) return kStatusFailure;
    if (!contains(line, ": task ") || !contains(line, " exit status ")) continue;
    const int status = to_int(words(line).back()).value_or(kStatusFailure);
    if (status != 0)
      return status > 256 ? 128 + status % 128 : (status > 0 && status < 256 ? status : kStatusFailure);
  }
  return std::nullopt;
}

std::string login_shell() {
  std::array<char, 16384> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr && *found->pw_shell != '\0' ? found->pw_shell : "/bin/sh";
}

}  // namespace

int run_pbsdsh(const Strings& line, const Environment& env) {
  const auto end_of_flags = std::ranges::find(line, "--");
  if (line.end() - end_of_flags < 2)
    throw Error("pbsdsh is given no program", "write it after pbsdsh's flags and --");
  Strings call(line.begin(), end_of_flags + 1);
  if (holds<std::string>(call, "-o")) throw Error("pbsdsh -o does not wait for its tasks", "leave out -o");
  if (call.front() == "pbsdsh") call.front() = pbs_command(look_around(env), "pbsdsh");
  const bool is_one = holds<std::string>(call, "-n") || holds<std::string>(call, "-h");
  const Handover handover(env);
  append(call, {os::own_executable(), std::string(kPbsTaskCommand), is_one ? std::string(kOneTask) : "all",
                handover.path()});
  call.insert(call.end(), end_of_flags + 1, line.end());

  // Only pbsdsh's own words come here. The tasks write to the job's output.
  const os::Descriptor said = os::memory_file();
  const int status = status_of(
      [&] {
        os::keep_only_descriptors({-1, said.get(), said.get()});
        return become(call, env);
      },
      true);
  ::lseek(said.get(), 0, SEEK_SET);
  const std::string output = said.read_all(kLargestHandover).value_or("");
  static_cast<void>(os::Descriptor(::dup(STDOUT_FILENO)).write_all(output));
  return handover.failure().value_or(failure_in(output).value_or(status));
}

int run_as_rsh(const Strings& arguments, const Environment& env) {
  const auto host =
      std::ranges::find_if(arguments, [](const std::string& word) { return !word.starts_with('-'); });
  if (arguments.end() - host < 2) throw Error("a host and a command are needed", "leave this call to mpirun");
  const Strings slots = pbs_backend().slot_hosts(look_around(env));
  const auto slot =
      std::ranges::find_if(slots, [&](const std::string& one) { return same_host(one, *host); });
  if (slot == slots.end())
    throw Error(sformat("{} is no host of this job", quoted(*host)),
                "give mpirun no hosts but those in $PBS_NODEFILE");
  // Open MPI writes its command for the user's own shell.
  return run_pbsdsh({"pbsdsh", "-n", std::to_string(slot - slots.begin()), "--", login_shell(), "-c",
                     join(Strings(host + 1, arguments.end()), " ")},
                    env);
}

int run_pbs_task(const Strings& arguments, const Environment& env) {
  if (arguments.size() < 3) throw Error("this is for gpuseat's own use", "see `gpuseat --help`");
  const std::string& path = arguments[1];
  const Strings command(arguments.begin() + 2, arguments.end());
  const auto block = os::read_file(path, kLargestHandover);
  if (!block) {
    throw Error(sformat("{} cannot read {}: {}", os::host_name(), quoted(path), errno_text(errno)),
                "run the job in a directory that all of its nodes see");
  }
  Environment merged = env;
  for (const std::string& entry :
       Environment::from_block(block->substr(0, block->rfind('\0') + 1)).entries()) {
    const std::string name = entry.substr(0, entry.find('='));
    if (!env.has(name) || !is_listed(kOfTheHost, name)) merged.set(name, entry.substr(name.size() + 1));
  }
  // A task that lasts as long as the job is killed with its caller, which would leave the file behind.
  if (arguments[0] == kOneTask) ::unlink(path.c_str());
  if (::chdir(merged.get("PWD").c_str()) != 0) {
    throw Error(sformat("{} has no directory {}", os::host_name(), quoted(merged.get("PWD"))),
                "run the job in a directory that all of its nodes see");
  }
  if (arguments[0] == kOneTask) return become(command, merged);
  // PBS signals every process of a task.
  const int status = status_of([&] { return become(command, merged); }, false);
  if (status != 0)
    static_cast<void>(os::Descriptor::open(path, O_WRONLY | O_APPEND).write_all(sformat("{}\n", status)));
  return status;
}

}  // namespace gpuseat::scheduler
