#include "os/spawn.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/lists.h"
#include "os/files.h"
#include "os/process.h"

namespace gpuseat::os {
namespace {

constexpr std::size_t kLongestOutput = 64 * kMebibyte;

int reap(pid_t child) {
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(child, &status, 0));
  return shell_status(status);
}

std::string whole_content(const Descriptor& file) {
  // Opened anew, since the writer shares our position in the file.
  return read_file(sformat("/proc/self/fd/{}", file.get()), kLongestOutput).value_or("");
}

int become_helper(const Helper& helper, const Descriptor& output) {
  const Descriptor input = memory_file(helper.input);
  keep_only_descriptors({input.get(), output.get(), output.get()});
  reset_signals(helper.ignored_signals);
  const int reason = execute(helper.command, helper.env);
  static_cast<void>(
      Descriptor(STDERR_FILENO).write_all(sformat("{}: {}", helper.command.front(), errno_text(reason))));
  return kStatusNotFound;
}

void signal_pid(pid_t pid, int signal) {
  if (const auto status = process_status(pid)) signal_process(status->id, signal);
}

bool ends_by(pid_t child, const Deadline& deadline) {
  const auto status = process_status(child);
  return !status || ProcessWatch(status->id).wait(deadline);
}

}  // namespace

Error cannot_fork() {
  return {"cannot start a process: " + errno_text(errno), "start fewer, or raise `ulimit -u`"};
}

pid_t fork_child(const std::function<int()>& body) {
  const pid_t child = ::fork();
  if (child < 0) throw cannot_fork();
  if (child > 0) return child;
  try {
    ::_exit(body());
  } catch (...) {
    ::_exit(kStatusFailure);
  }
}

void fork_detached(const std::function<int()>& body) {
  const ChildStatusGuard guard;
  const pid_t middle = fork_child([&] {
    ::setsid();
    fork_child(body);
    return 0;
  });
  if (reap(middle) != 0) throw Error("cannot start a background process", "raise `ulimit -u`");
}

void keep_only_descriptors(const std::vector<int>& sources) {
  // Copies come first, since a source may sit where another is to go.
  Ints copies;
  for (const int source : sources) {
    copies.push_back(::fcntl(source >= 0 ? source : ::open("/dev/null", O_RDWR), F_DUPFD, length(sources)));
  }
  for (int target = 0; target < length(copies); ++target) ::dup2(copies[target], target);
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int number = to_int(name).value_or(0);
    if (number >= length(sources)) ::close(number);
  }
}

void close_own_descriptors(const std::vector<int>& kept) {
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int number = to_int(name).value_or(0);
    if (number > STDERR_FILENO && !holds(kept, number) && ::fcntl(number, F_GETFD) == FD_CLOEXEC)
      ::close(number);
  }
}

void close_sockets_on_exec() {
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int number = to_int(name).value_or(0);
    struct stat status {};
    if (number > STDERR_FILENO && ::fstat(number, &status) == 0 && S_ISSOCK(status.st_mode))
      ::fcntl(number, F_SETFD, FD_CLOEXEC);
  }
}

void reset_signals(const std::vector<int>& ignored) {
  for (int signal = 1; signal < NSIG; ++signal) {
    static_cast<void>(std::signal(signal, holds(ignored, signal) ? SIG_IGN : SIG_DFL));
  }
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

std::vector<char*> pointers(Strings& strings) {
  std::vector<char*> list;
  list.reserve(strings.size() + 1);
  for (std::string& text : strings) list.push_back(text.data());
  list.push_back(nullptr);
  return list;
}

int execute(const Strings& command, const Environment& env) {
  Strings arguments = command;
  Strings entries = env.entries();
  ::execvpe(arguments.front().c_str(), pointers(arguments).data(), pointers(entries).data());
  return errno;
}

int execute_self(const Strings& arguments, const Environment& env) {
  Strings command{"gpuseat"};
  append(command, arguments);
  Strings entries = env.entries();
  ::execve("/proc/self/exe", pointers(command).data(), pointers(entries).data());
  return errno;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

ChildStatusGuard::ChildStatusGuard() {
  struct sigaction before {};
  ::sigaction(SIGCHLD, nullptr, &before);
  // Setting the default anew would discard a SIGCHLD that is pending.
  was_ignored_ = before.sa_handler == SIG_IGN;
  if (was_ignored_) static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
}

void ChildStatusGuard::restore() const {
  if (was_ignored_) static_cast<void>(std::signal(SIGCHLD, SIG_IGN));
}

Finished run_forked(const std::function<int(const Descriptor&)>& body, const Deadline& deadline) {
  const ChildStatusGuard guard;
  const Descriptor output = memory_file();
  const pid_t child = fork_child([&] { return body(output); });
  Finished finished;
  if (ends_by(child, deadline)) {
    finished.status = reap(child);
  } else {
    signal_pid(child, SIGKILL);
    // A process stuck inside a driver outlasts even SIGKILL.
    if (ends_by(child, Deadline(Milliseconds(1000)))) reap(child);
  }
  ::lseek(output.get(), 0, SEEK_SET);
  finished.output = output.read_all(kLongestOutput).value_or("");
  return finished;
}

Finished run_helper(const Helper& helper, const Deadline& deadline) {
  return run_forked([&](const Descriptor& output) { return become_helper(helper, output); }, deadline);
}

Background::Background(const Helper& helper) {
  fork_detached([&] {
    const pid_t child = fork_child([&] { return become_helper(helper, output_); });
    keep_only_descriptors({-1, notes_.get(), -1});
    const Descriptor notes(STDOUT_FILENO);
    return notes.write_all(sformat("{}\n", child)) && notes.write_all(std::to_string(reap(child))) ? 0 : 1;
  });
}

std::optional<int> Background::status() const {
  const Strings notes = words(whole_content(notes_));
  return notes.size() == 2 ? to_int(notes[1]) : std::nullopt;
}

std::string Background::output() const { return whole_content(output_); }

void Background::terminate() const {
  const Strings notes = words(whole_content(notes_));
  if (const auto pid = notes.size() == 1 ? to_int(notes[0]) : std::nullopt) signal_pid(*pid, SIGTERM);
}

}  // namespace gpuseat::os
