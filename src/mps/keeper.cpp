#include "mps/keeper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "mps/own_daemon.h"
#include "os/files.h"
#include "os/local_socket.h"
#include "os/presence.h"
#include "os/runtime_directory.h"
#include "os/signals.h"
#include "scheduler/job.h"

namespace gpuseat::mps {
namespace {

using os::Deadline;
using os::Descriptor;
using os::Milliseconds;

constexpr int kPollWithoutPidfdMs = 100;
constexpr int kMostStarts = 4;

/// Not inotify, of which a user has only 128.
constexpr int kLookForCleanersMs = 200;

std::optional<ino_t> inode_of(const std::string& path) {
  const auto status = os::file_status(path);
  return status ? std::optional(status->st_ino) : std::nullopt;
}

class Keeper {
 public:
  Keeper(const Strings& arguments, const Environment& env)
      : runtime_(arguments[0]),
        directory_(env.get(kPipeVariable)),
        description_(join({arguments[3], env.get("CUDA_VISIBLE_DEVICES")}, "\n")),
        daemon_(arguments[1], env, Milliseconds(to_int(arguments[2]).value_or(0))) {
    release_hold();  // a killed keeper's
  }

  void run() {
    // Whoever started this keeper holds the lock until its request is on the way.
    lock_if_still_there().close();
    for (;;) {
      restore_files();
      serve_waiting();
      if (listener_) daemon_.notice_death();
      drop_ended();
      if (idle() && !hurry_) watch_clients();
      if (!idle()) {
        wait_for_event();
      } else if (retire()) {
        break;
      }
    }
    answer_stops("stopped");
  }

 private:
  [[nodiscard]] bool held() const { return held_for_good_ || !holders_.empty(); }
  [[nodiscard]] bool idle() const { return members_.empty() && !held(); }
  [[nodiscard]] bool someone_waits() const { return listener_.wait_readable(Deadline(Milliseconds(0))); }

  void drop_ended() {
    const auto ended = [](const os::ProcessWatch& watch) { return watch.ended(); };
    std::erase_if(members_, ended);
    if (std::erase_if(holders_, ended) == 0 || held()) return;
    release_hold();
    hurry_ = hurry_ || in_step_cgroup_;  // the job script has ended
  }

  /// Puts back what a cleaner of /tmp has removed, the socket last, since others wait for that.
  void restore_files() {
    const std::string socket = keeper_socket(directory_);
    const bool has_mark = !held() || os::exists(held_mark(directory_));
    const bool has_socket = socket_inode_ && inode_of(socket) == socket_inode_;
    if (!listener_ || (has_socket && has_mark && !daemon_.lacks_files())) return;
    if (!os::exists(runtime_.path().substr(0, runtime_.path().rfind('/') + 1)) || !runtime_.is_trusted())
      return;
    const Descriptor lock = runtime_.lock(os::Sharing::kShared);
    if (const auto inode = inode_of(socket); inode && inode != socket_inode_) {
      // Another keeper has come meanwhile, and the files are now its.
      listener_.close();
      presence_.hide();
      daemon_.give_up_directory();
      return release_hold();
    }
    daemon_.restore_files();
    if (held()) os::replace_file(held_mark(directory_), description_);
    if (Descriptor fresh = os::exists(socket) ? Descriptor() : os::listen_at(socket)) {
      serve_waiting();
      listener_ = std::move(fresh);
      socket_inode_ = inode_of(socket);
    }
  }

  /// A rank's children, and programs that were given the directory by hand, may still be computing.
  void watch_clients() {
    for (const os::ProcessId& client : daemon_.clients()) members_.emplace_back(client);
    drop_ended();
  }

  void release_hold() {
    holders_.clear();
    held_for_good_ = false;
    if (listener_) ::unlink(held_mark(directory_).c_str());
  }

  void answer_stops(const std::string& reply) {
    for (const Descriptor& connection : std::exchange(stoppers_, {})) os::send_message(connection, reply);
  }

  void wait_for_event() {
    answer_stops(sformat("busy {}", members_.size()));
    std::vector<pollfd> events{{termination_.descriptor(), POLLIN, 0}, {listener_.get(), POLLIN, 0}};
    for (const auto* watches : {&members_, &holders_}) {
      for (const os::ProcessWatch& watch : *watches) events.push_back({watch.descriptor(), POLLIN, 0});
    }
    if (listener_ && daemon_.watch() != nullptr) events.push_back({daemon_.watch()->descriptor(), POLLIN, 0});
    const bool must_poll =
        std::any_of(events.begin(), events.end(), [](const pollfd& event) { return event.fd < 0; });
    ::poll(events.data(), events.size(), must_poll ? kPollWithoutPidfdMs : kLookForCleanersMs);
    if (termination_.take().empty()) return;
    release_hold();
    if (!in_step_cgroup_) return;
    // Slurm has signalled the daemon as well, and SIGKILL may come before the last rank has gone.
    hurry_ = true;
    remove_files();
  }

  /// One attempt to start answers everyone who waited through it.
  void serve_waiting() {
    std::string failure;
    while (Descriptor connection = os::accept_from(listener_)) {
      const Strings request =
          words(os::receive_message(connection, Deadline(Milliseconds(1000))).value_or(""));
      if (request.empty()) continue;
      if (request[0] == "status") {
        os::send_message(connection, sformat("{}\n{}\n{}", description_, held() ? 1 : 0, members_.size()));
      } else if (request[0] == "stop") {
        release_hold();
        stoppers_.push_back(std::move(connection));
      } else if (request[0] == "leave") {
        std::erase_if(members_, [&](const os::ProcessWatch& member) {
          return member.process().pid == to_int(request.back());
        });
        stoppers_.push_back(std::move(connection));
      } else if (request.size() >= 3) {
        os::send_message(connection, admit(request, failure));
      }
    }
  }

  /// A cleaner may strike at any moment of it.
  double make_daemon_ready() {
    for (int attempt = 1;; ++attempt) {
      try {
        return daemon_.make_ready();
      } catch (const FilesRemoved&) {
        if (attempt == kMostStarts || !runtime_.is_trusted()) throw;
        daemon_.restore_files();
      }
    }
  }

  std::string admit(const Strings& request, std::string& failure) {
    if (!failure.empty()) return failure;
    // One that is held may have limits that a new one would lack; its server recovers by itself.
    if (request[0] == "renew" && !held() && daemon_.clients().empty()) daemon_.stop();
    if (request[0] == "renew") daemon_.forget_check();
    double share = 0;
    try {
      share = make_daemon_ready();
    } catch (const Error& error) {
      return failure = sformat("failed {}", error.what());
    }
    const os::ProcessId process{to_int(request[1]).value_or(0), to_uint64(request[2]).value_or(0)};
    if (request[0] != "hold") {
      members_.emplace_back(process);
      if (request[0] == "join") hurry_ = request.back() == "hurry";
    } else if (process.pid == 0) {
      held_for_good_ = true;
    } else {
      holders_.emplace_back(process);
    }
    if (request[0] == "hold") {
      os::replace_file(held_mark(directory_), description_);
      daemon_.forget_check();  // the holder may go on to set a share
    }
    return sformat("ready {}", share);
  }

  /// False if a rank has come meanwhile. No new keeper can start before this one's daemon has left the GPU,
  /// except in a hurry: Slurm kills a step's cgroup a moment after its last task, so then the files go first.
  bool retire() {
    if (someone_waits()) return false;
    if (!hurry_) daemon_.stop();
    if (!remove_files()) return false;
    daemon_.kill();
    return true;
  }

  bool remove_files() {
    if (!listener_) return true;
    const Descriptor lock = lock_if_still_there();
    if (someone_waits()) return false;
    presence_.hide();
    os::remove_tree(directory_);
    ::unlink(keeper_socket(directory_).c_str());
    listener_.close();
    return true;
  }

  /// A runtime directory that has gone is not made anew just to be emptied.
  /// Keepers touch only their own files, so they need not wait for each other.
  [[nodiscard]] Descriptor lock_if_still_there() const {
    return os::exists(runtime_.path()) ? runtime_.lock(os::Sharing::kShared) : Descriptor();
  }

  os::RuntimeDirectory runtime_;
  std::string directory_;
  std::string description_;
  Descriptor listener_{kListenerDescriptor};
  /// An event, since the ranks get it too, and may need their daemon to write a checkpoint.
  os::HeldSignals termination_{{SIGTERM}};
  os::Presence presence_{Descriptor(kPresenceDescriptor)};
  std::optional<ino_t> socket_inode_ = inode_of(keeper_socket(directory_));
  OwnDaemon daemon_;
  std::vector<os::ProcessWatch> members_;
  std::vector<os::ProcessWatch> holders_;
  std::vector<Descriptor> stoppers_;
  bool held_for_good_ = false;
  bool in_step_cgroup_ = scheduler::ends_with_its_step();
  bool hurry_ = false;
};

}  // namespace

int run_keeper(const Strings& arguments) {
  const Environment env = Environment::current();
  // It removes that directory when it ends.
  if (arguments.size() != 4 ||
      !env.get(kPipeVariable).starts_with(os::RuntimeDirectory(arguments[0]).file("mps-"))) {
    throw Error(sformat("{} is started by gpuseat itself", kKeeperCommand), "use `gpuseat mps start`");
  }
  ::prctl(PR_SET_NAME, "gpuseat-keeper");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // NVIDIA advises 16384 descriptors for the server, and the keeper has one for each rank.
  const os::DescriptorLimit raised;
  Keeper(arguments, env).run();
  return 0;
}

}  // namespace gpuseat::mps
