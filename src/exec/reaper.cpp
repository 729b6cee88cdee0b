#include "exec/reaper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/lists.h"
#include "driver/variables.h"
#include "os/spawn.h"

namespace gpuseat::exec {
namespace {

constexpr int kClaimDescriptor = 100;  // above those that shell scripts name
constexpr double kLingerSeconds = 5;
/// No event tells of an orphan that detaches itself.
constexpr int kLookAgainMs = 200;

class Reaper {
 public:
  Reaper(const os::Channel& channel, Ground ground, const std::function<void()>& restore)
      : channel_(channel), ground_(ground), restore_(restore) {}

  void serve() {
    while (supervised_ || run_) {
      std::array<pollfd, 3> sources{{{supervised_ ? channel_.descriptor() : -1, POLLIN, 0},
                                     {children_.descriptor(), POLLIN, 0},
                                     {requests_.descriptor(), POLLIN, 0}}};
      ::poll(sources.data(), sources.size(),
             !run_         ? -1
             : run_->ended ? std::min(kLookAgainMs, run_->stop.due().left_ms())
                           : run_->stop.due().left_ms());
      static_cast<void>(children_.take());
      reap();
      if (sources[0].revents != 0) obey(channel_.receive());
      if (sources[2].revents != 0) answer_requests();
      if (run_) run_->stop.advance();
    }
  }

 private:
  struct Run {
    Stop stop;
    Environment env;
    os::Descriptor claim;
    Event end = {};
    std::optional<os::Stopwatch> ended = {};  ///< the first process
    std::optional<Step> then = {};            ///< for what that leaves behind
    bool said_lingering = false;
  };

  void tell(const Event& event) const { channel_.send(archive::encode(event)); }

  void obey(std::optional<os::Channel::Message> message) {
    auto order = message ? archive::decode<Order>(message->bytes) : std::nullopt;
    if (!order) {
      supervised_ = false;
      if (run_) run_->stop.begin(run_->then.value_or(Step::kAsk));
    } else if (order->kind == Order::kStart) {
      start(*order, message->files);
    } else if (run_ && order->kind == Order::kStop) {
      run_->stop.begin(order->step, order->seconds);
    } else if (run_ && order->kind == Order::kPassOn) {
      pass_on(order->signal);
    }
  }

  void pass_on(const os::Signal& signal) {
    const bool whole_tree = signal.number == SIGTERM;
    const auto addressed = [&](const Member& member) {
      return whole_tree ? !member.supervised : member.id.pid == run_->end.pid && !run_->ended;
    };
    if (!signal.from_terminal) send_signal(filtered(tree_.members(), addressed), signal.number, run_->env);
    if (whole_tree) run_->then = Step::kWait;
    if (holds<int>({SIGHUP, SIGINT, SIGQUIT}, signal.number)) run_->then = run_->then.value_or(Step::kAsk);
    reap();
  }

  void answer_requests() {
    for (const os::Signal& request : requests_.take()) {
      for (const Member& member : run_&& request.value ? tree_.members() : Members()) {
        if (member.id.pid == request.sender) let_signal_pass(member, *request.value, run_->env);
      }
    }
  }

  [[noreturn]] void become_program(const Program& program, ProgramStart& start) const {
    if (ground_ == Ground::kBackground) ::setpgid(0, 0);
    // In case this process is killed too.
    if (program.claim >= 0) ::fcntl(program.claim, F_DUPFD, kClaimDescriptor);
    if (program.input != STDIN_FILENO)
      ::dup2(program.input >= 0 ? program.input : nothing_.get(), STDIN_FILENO);
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
      if (program.output >= 0) ::dup2(program.output, stream);
    }
    if (program.errors >= 0) ::dup2(program.errors, STDERR_FILENO);
    restore_();
    if (start.take_seat()) start.execute();
    ::_exit(kStatusFailure);
  }

  /// fork would copy the page tables of a million tasks for each one.
  pid_t spawn(const Program& program, ProgramStart& start) const {
    const pid_t child = ::vfork();                   // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) become_program(program, start);  // NOLINT(clang-analyzer-unix.Vfork)
    return child;
  }

  void start(Order& order, std::vector<os::Descriptor>& files) {
    const auto file = [&](int which) {
      return order.files.at(which) < 0 ? -1 : files.at(order.files.at(which)).get();
    };
    Program program{std::move(order.command),
                    Environment::from_block(order.variables),
                    order.binding,
                    order.directory,
                    file(0),
                    file(1),
                    file(2)};
    program.errors = file(3);
    if (order.files[0] == kOwnInput) program.input = STDIN_FILENO;
    if (program.env.has(driver::kReaperVariable))
      program.env.set(driver::kReaperVariable, sformat("{}:{}", ::getpid(), order.warn_signal));
    ProgramStart start(program);
    static_cast<void>(warnings_.take());  // meant for an earlier tree
    const pid_t child = spawn(program, start);
    // So that what kills the supervisor's group leaves this process to clear up. With only a group of its
    // own, the program's end could orphan that group, and the kernel would hang it up if one in it were
    // stopped.
    if (ground_ == Ground::kForeground) ::setsid();
    const auto failure = child < 0 ? os::cannot_fork() : start.failure();
    if (failure && program.output >= 0)
      static_cast<void>(files.at(order.files[1]).write_all(sformat("gpuseat: {}\n", failure->what())));
    Event started{.kind = Event::kStarted,
                  .pid = std::max(child, 0),
                  .status = failure ? failure->status() : 0,
                  .text = failure ? failure->what() : "",
                  .preference_refused = start.preference_refused()};
    tell(started);
    if (failure) {
      if (child > 0) ::waitpid(child, nullptr, 0);
      return tell({.pid = started.pid, .status = started.status});
    }
    run_.emplace(Run{Stop(tree_, program.env, order.warn_signal),
                     std::move(program.env),
                     program.claim < 0 ? os::Descriptor() : std::move(files.at(order.files[2])),
                     {.pid = child}});
  }

  void reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (!run_ || run_->ended || child != run_->end.pid) continue;
      run_->end.status = os::shell_status(status);
      run_->end.by_signal = WIFSIGNALED(status);
      run_->ended.emplace();
    }
    if (!run_ || !run_->ended) return;
    Members left = child < 0 ? Members() : tree_.members();
    // The last one may have forked and ended while we looked.
    if (child == 0 && left.empty()) left = tree_.members();
    if (left.empty()) {
      Event end = run_->end;
      end.warned = !warnings_.take().empty();
      run_.reset();
      return tell(end);
    }
    if (run_->then) run_->stop.begin(*run_->then);
    if (run_->stop.has_begun() || run_->ended->seconds() < kLingerSeconds ||
        std::exchange(run_->said_lingering, true))
      return;
    tell({.kind = Event::kLingers,
          .text = sformat("process {} ({})", left.front().id.pid, quoted(left.front().name))});
  }

  const os::Channel& channel_;
  Ground ground_;
  const std::function<void()>& restore_;
  os::HeldSignals children_{{SIGCHLD}};
  os::HeldSignals requests_{{driver::kStopRequest}};
  os::HeldSignals warnings_{{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}};
  os::Descriptor nothing_ = os::Descriptor::open("/dev/null", O_RDONLY);
  Tree tree_;
  std::optional<Run> run_;
  bool supervised_ = true;
};

/// A task that asks on the terminal then fails at once, where it would be stopped for ever. A session of its
/// own would do the same, but would also escape `nice`.
void leave_terminal_and_streams() {
  // So that what kills the supervisor's group leaves this process to clear up.
  ::setpgid(0, 0);
  ::ioctl(os::Descriptor::open("/dev/tty", O_RDONLY | O_NONBLOCK).get(), TIOCNOTTY);
  const os::Descriptor nothing = os::Descriptor::open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(nothing.get(), stream);
}

}  // namespace

int run_reaper(const os::Channel& channel, Ground ground, const std::function<void()>& restore) {
  // Blocked, not ignored, so that the programs inherit what gpuseat did.
  sigset_t all;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  ::prctl(PR_SET_NAME, kReaperName);
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  // In a suspended tree it is stopped, and must still clear up when its supervisor is killed.
  ::prctl(PR_SET_PDEATHSIG, SIGCONT);
  if (ground == Ground::kBackground) leave_terminal_and_streams();
  Reaper(channel, ground, restore).serve();
  return 0;
}

}  // namespace gpuseat::exec
