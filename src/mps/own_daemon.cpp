#include "mps/own_daemon.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "os/files.h"
#include "os/process_list.h"
#include "os/spawn.h"

namespace gpuseat::mps {
namespace {

using os::Deadline;
using os::Milliseconds;

constexpr Milliseconds kQuitPatience{3000};
constexpr Milliseconds kSignalPatience{1000};
/// The ranks of one launch come together, and one check serves them all.
constexpr Milliseconds kTrustAfterCheck{500};

/// Reaps what has ended, and says whether any child is left.
bool has_children() {
  pid_t reaped = 0;
  while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) continue;
  return reaped == 0;
}

std::string last_lines(const std::string& text) {
  constexpr int kShown = 12;
  const Strings lines = split(trim(text), '\n');
  std::string shown;
  for (int i = std::max(0, length(lines) - kShown); i < length(lines); ++i)
    shown += "\n    " + lines[i].substr(0, 400);
  return shown;
}

}  // namespace

OwnDaemon::OwnDaemon(std::string program, Environment env, Milliseconds timeout)
    : program_(std::move(program)),
      env_(std::move(env)),
      directory_(env_.get(kPipeVariable)),
      timeout_(timeout),
      control_(program_, directory_, env_) {
  if (const auto left = daemon_process(directory_)) {
    process_.emplace(left->id);
    running_ = true;
  }
}

double OwnDaemon::make_ready() {
  notice_death();
  if (running_ && !trusted_until_.passed()) return share_;
  const Deadline deadline(timeout_);
  auto servers = running_ ? control_.servers(deadline) : std::nullopt;
  if (running_ && !servers && deadline.passed()) {
    // Its clients may be well, so it is left alone.
    throw Error("the MPS daemon of this GPU has stopped answering",
                "wait for its clients to end, and start again");
  }
  if (running_ && !servers && lacks_files()) throw FilesRemoved();
  const bool fresh = !servers;
  if (fresh) start(deadline);
  if (!servers || servers->empty()) servers = start_server(deadline);
  require_active(*servers, deadline);
  share_ = control_.share(*servers, deadline).value_or(100);
  trusted_until_ = Deadline(kTrustAfterCheck);
  files_.pin(directory_);
  // What was pinned in time can be put back.
  if (fresh && !lacks_files() && was_cleaned()) fail_as_cleaned();
  return share_;
}

void OwnDaemon::start(const Deadline& deadline) {
  kill();
  os::remove_tree(directory_);
  // Its removal may have failed against a cleaner's.
  if ((::mkdir(directory_.c_str(), 0700) != 0 && errno != EEXIST) ||
      !os::make_directories(env_.get(kLogVariable))) {
    if (errno == ENOENT && !os::exists(directory_)) throw FilesRemoved();
    throw Error(sformat("cannot make MPS's directories {} and {}: {}", quoted(directory_),
                        quoted(env_.get(kLogVariable)), errno_text(errno)),
                "name places that you can write to, with --runtime-dir and --mps-log-dir");
  }
  // Schedulers send these to every process of a job as a warning, and the daemon would die of them.
  const os::Finished launch =
      os::run_helper({{program_, "-d"}, env_, "", {SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU}}, deadline);
  start_output_ = launch.output;
  if (launch.status > 0) fail(sformat("the MPS daemon ended at once, with status {}", *launch.status));
  os::Backoff backoff;
  const Deadline must_show_life(Milliseconds(250));
  while (!control_.servers(deadline)) {
    if (!backoff.wait(deadline))
      fail(sformat("the MPS daemon gave no answer in {:g} s", static_cast<double>(timeout_.count()) / 1000));
    if (was_cleaned()) fail_as_cleaned();
    if (must_show_life.passed() && !has_children()) fail("the MPS daemon died as it started");
  }
  running_ = true;
  if (const auto process = daemon_process(directory_)) process_.emplace(process->id);
}

void OwnDaemon::restore_files() const { files_.restore(); }

Ints OwnDaemon::start_server(const Deadline& deadline) {
  // Clients that find no server start one too, but some drivers refuse them while it comes up.
  const std::size_t logged = control_log().size();
  const bool asked = control_.ask(sformat("start_server -uid {}", ::geteuid()), deadline).has_value();
  const auto servers = asked ? control_.servers(deadline) : std::nullopt;
  if (!servers) fail("the MPS daemon stopped answering while its server started");
  if (servers->empty() && control_log().find("exited with status", logged) != std::string::npos)
    fail("the MPS server could not start");
  return *servers;
}

void OwnDaemon::require_active(const Ints& servers, const Deadline& deadline) {
  for (const int server : servers) {
    os::Backoff backoff;
    std::string state;
    while ((state = control_.state(server, deadline)) == "INITIALIZING" || deadline.passed()) {
      if (!backoff.wait(deadline)) fail("the MPS server did not become active in time");
    }
    if (state != "FAULT") continue;
    throw Error(
        sformat("the MPS server of this GPU has faulted, and takes no client until these have ended: {}",
                join(control_.clients(server, deadline), ", ")),
        "end those processes");
  }
}

std::string OwnDaemon::control_log() const {
  return os::read_file(env_.get(kLogVariable) + "/control.log", 64 * os::kMebibyte).value_or("");
}

/// Returns where the logs are now, and their last lines.
std::string OwnDaemon::keep_logs(const std::string& text) const {
  const std::string log_directory = env_.get(kLogVariable);
  const std::string server_log =
      os::read_file(log_directory + "/server.log", 64 * os::kMebibyte).value_or("");
  const bool goes_with_daemon = log_directory.starts_with(directory_);
  const std::string place = goes_with_daemon ? directory_ + "-failed.log" : log_directory;
  if (goes_with_daemon) os::replace_file(place, join({text, start_output_, control_log(), server_log}, "\n"));
  return sformat("its logs are kept in {}{}{}{}", place, last_lines(start_output_), last_lines(control_log()),
                 last_lines(server_log));
}

/// A cleaner takes one file after another, so the directory itself may still be there.
bool OwnDaemon::was_cleaned() const {
  return !os::exists(directory_) || !os::exists(env_.get(kLogVariable)) || lacks_files() ||
         (running_ && !os::exists(directory_ + "/control"));
}

void OwnDaemon::fail_as_cleaned() {
  kill();
  throw FilesRemoved();
}

void OwnDaemon::fail(const std::string& cause) {
  if (was_cleaned()) fail_as_cleaned();
  kill();
  throw Error(cause, "pass --mps off or a longer --mps-timeout; " + keep_logs(cause));
}

void OwnDaemon::notice_death() {
  if (!process_ || !process_->ended()) return;
  static_cast<void>(keep_logs("the MPS daemon died while it was in use"));
  // Its server is left to its clients until the last rank has gone or a new one needs a daemon.
  process_.reset();
  running_ = false;
}

std::vector<os::ProcessId> OwnDaemon::clients() const {
  std::vector<os::ProcessId> found;
  const Deadline deadline(kSignalPatience);
  for (const int server : running_ ? control_.servers(deadline).value_or(Ints()) : Ints()) {
    for (const int pid : control_.clients(server, deadline)) {
      if (const auto status = os::process_status(pid)) found.push_back(status->id);
    }
  }
  return found;
}

void OwnDaemon::stop() {
  files_ = {};
  const Deadline deadline(kQuitPatience);
  if (running_ && control_.ask("quit", deadline)) {
    os::Backoff backoff;
    if (process_) static_cast<void>(process_->wait(deadline));
    const Deadline grace(Milliseconds(200));
    while (has_children() && backoff.wait(grace)) continue;
  }
  kill();
}

void OwnDaemon::kill() {
  for (const int signal : {SIGTERM, SIGKILL}) {
    std::vector<os::ProcessId> family;
    if (process_ && !process_->ended()) {
      family = os::descendants(process_->process().pid);
      family.push_back(process_->process());
    }
    if (has_children()) append(family, os::descendants(::getpid()));
    for (const os::ProcessId& member : family) os::signal_process(member, signal);
    const Deadline deadline(kSignalPatience);
    for (const os::ProcessId& member : family) static_cast<void>(os::ProcessWatch(member).wait(deadline));
  }
  has_children();
  files_ = {};
  process_.reset();
  running_ = false;
}

}  // namespace gpuseat::mps
