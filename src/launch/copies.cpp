#include "launch/copies.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "launch/attachment.h"
#include "os/signals.h"
#include "os/spawn.h"

namespace gpuseat::launch {
namespace {

class Copies {
 public:
  Copies(const Launch& launch, const Warn& warn) : launch_(launch), warn_(warn) {}

  int run(const Strings& command) {
    try {
      start_all(command);
    } catch (const Error& error) {
      failure_ = error;
    }
    if (failure_) pass_on(SIGTERM);
    while (!running_.empty()) {
      const siginfo_t signal = signals_.next();
      // The terminal sends its keys' signals to the copies as well.
      const bool from_terminal =
          signal.si_code == SI_KERNEL && holds<int>({SIGINT, SIGQUIT, SIGWINCH}, signal.si_signo);
      if (signal.si_signo == SIGCHLD) {
        reap(signal.si_pid);
      } else if (!from_terminal) {
        pass_on(signal.si_signo);
      }
    }
    if (failure_) throw Error(*failure_);
    return status_;
  }

 private:
  /// In the child. What it has to say goes to the parent, which says each thing once.
  [[nodiscard]] int become_copy(int rank, const Strings& command, pid_t parent,
                                const os::Descriptor& reports) const {
    const auto report = [&](int status, const std::string& text) {
      return reports.write_all(sformat("{} {}\n", status, text));
    };
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (::getppid() != parent) return kStatusFailure;
    if (rank > 0) ::dup2(os::Descriptor::open("/dev/null", O_RDONLY).get(), STDIN_FILENO);
    child_statuses_.restore();
    signals_.release();
    try {
      become_program(launch_, rank, command, [&](const std::string& warning) { report(0, warning); });
    } catch (const Error& error) {
      report(error.status(), error.what());
      return error.status();
    }
  }

  void start_all(const Strings& command) {
    os::Pipe reports = os::make_pipe();
    const pid_t parent = ::getpid();
    for (int rank = 0; rank < length(launch_.plan.seats); ++rank) {
      running_.push_back(
          os::fork_child([&] { return become_copy(rank, command, parent, reports.write_end); }));
    }
    reports.write_end.close();
    // The daemons must outlast the copies even if this process is killed.
    for (int rank = 0; rank < length(running_) && !launch_.plan.daemons.empty(); ++rank) {
      if (const auto copy = os::process_status(running_[rank])) attach_process(launch_, rank, copy->id);
    }
    Strings heard;
    for (const std::string& line : split(trim(reports.read_end.read_all(SIZE_MAX - 1).value_or("")), '\n'))
      intern(heard, line);
    for (const std::string& line : heard) {
      const std::string text = line.substr(line.find(' ') + 1);
      const int status = to_int(line.substr(0, line.find(' '))).value_or(kStatusFailure);
      if (status != 0) throw Error::relayed(text, status);
      warn_(text);
    }
  }

  /// SIGCHLD names the first child to end; others may have followed it unannounced.
  void reap(pid_t first) {
    for (const pid_t wanted : {first, -1}) {
      int status = 0;
      for (pid_t child = 0; (child = ::waitpid(wanted, &status, WNOHANG)) > 0;) {
        if (std::erase(running_, child) > 0 && status_ == 0) status_ = os::shell_status(status);
      }
    }
  }

  /// A program that handles the signal keeps its GPU, to write a checkpoint. One that would die of it with
  /// work in flight could take the server's other clients along.
  void pass_on(int signal) const {
    const Ints doomed = filtered(running_, [&](pid_t copy) { return os::would_die_of(copy, signal); });
    if (!doomed.empty()) terminate_clients(launch_, [&](pid_t client) { return holds(doomed, client); });
    for (const pid_t copy : running_) ::kill(copy, signal);
  }

  const Launch& launch_;
  const Warn& warn_;
  os::ChildStatusGuard child_statuses_;
  os::HeldSignals signals_{{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                            SIGCONT, SIGURG, SIGWINCH}};
  Ints running_;
  int status_ = 0;
  std::optional<Error> failure_;
};

}  // namespace

int run_copies(const Launch& launch, const Strings& command, const Warn& warn) {
  return Copies(launch, warn).run(command);
}

}  // namespace gpuseat::launch
