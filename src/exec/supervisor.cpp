#include "exec/supervisor.h"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <list>

#include "base/lists.h"
#include "exec/reaper.h"
#include "os/spawn.h"

namespace gpuseat::exec {
namespace {

class ReaperSupervisor : public Supervisor {
 public:
  ReaperSupervisor(Ground ground, const Ints& signals, int lifeline)
      : ground_(ground), lifeline_(lifeline), signals_(signals) {}

  ~ReaperSupervisor() override {
    for (Child& reaper : reapers_) reaper.channel.close();
    // A process that is stuck inside a driver outlasts even SIGKILL.
    const os::Deadline deadline = os::Deadline::after(kGraceSeconds + 3);
    for (const Child& reaper : reapers_) {
      for (os::Backoff backoff; ::waitpid(reaper.pid, nullptr, WNOHANG) == 0 && backoff.wait(deadline);)
        continue;
    }
  }

  TreeId start(const Program& program) override {
    Environment env = program.env;
    env.apply({{kDetachVariable, std::nullopt}});
    Order order{Order::kStart, program.command, join(env.entries(), std::string(1, '\0')) + '\0',
                program.binding, program.directory};
    order.warn_signal = program.warn_signal;
    Ints files;
    const auto attach = [&](int file) { return file < 0 ? -1 : intern(files, file); };
    order.files = {program.input == STDIN_FILENO ? kOwnInput : attach(program.input), attach(program.output),
                   attach(program.claim), attach(program.errors)};
    const std::string message = archive::encode(std::move(order));
    for (Child& reaper : reapers_) {
      // One in the foreground has left the session with its first program.
      if (ground_ == Ground::kBackground && reaper.tree == 0 && reaper.channel.send(message, files))
        return reaper.tree = ++last_tree_;
    }
    Child& reaper = add_reaper();
    reaper.channel.send(message, files);
    return reaper.tree = ++last_tree_;
  }

  void stop(TreeId tree, Step first, double warning_seconds) override {
    give(tree, {.kind = Order::kStop, .step = first, .seconds = warning_seconds});
  }

  void pass_on(TreeId tree, os::Signal signal) override {
    give(tree, {.kind = Order::kPassOn, .signal = signal});
  }

  Events wait(double seconds) override {
    std::vector<pollfd> sources;
    for (const Child& reaper : reapers_) sources.push_back({reaper.channel.descriptor(), POLLIN, 0});
    sources.push_back({signals_.descriptor(), POLLIN, 0});
    ::poll(sources.data(), sources.size(), os::Deadline::after(seconds).left_ms());
    Events events;
    auto source = sources.begin();
    for (auto reaper = reapers_.begin(); reaper != reapers_.end(); ++source)
      reaper = source->revents == 0 || hear(*reaper, events) ? std::next(reaper) : reapers_.erase(reaper);
    // Writes that fail say so themselves.
    events.signals = filtered(signals_.take(), [](const os::Signal& signal) {
      return signal.number != SIGPIPE && signal.number != SIGXFSZ;
    });
    return events;
  }

 private:
  struct Child {
    pid_t pid;
    os::Channel channel;
    TreeId tree = 0;  ///< 0 while it is idle
    pid_t program = 0;
  };

  Child& add_reaper() {
    auto ends = os::Channel::make();
    const pid_t pid = os::fork_child([&] {
      os::close_own_descriptors({ends.second.descriptor(), lifeline_});
      return run_reaper(ends.second, ground_, [this] {
        limit_.restore();
        child_statuses_.restore();
        signals_.release();
      });
    });
    return reapers_.emplace_back(Child{pid, std::move(ends.first)});
  }

  void give(TreeId tree, const Order& order) const {
    for (const Child& reaper : reapers_) {
      if (reaper.tree == tree) reaper.channel.send(archive::encode(order));
    }
  }

  /// False if the reaper was killed. What can still be found of its tree is then stopped from here.
  static bool hear(Child& reaper, Events& events) {
    const auto message = reaper.channel.receive();
    auto event = message ? archive::decode<Event>(message->bytes) : std::nullopt;
    const bool lives = event.has_value();
    if (!lives) {
      ::waitpid(reaper.pid, nullptr, 0);
      if (reaper.tree == 0) return false;
      if (const auto program = os::process_status(reaper.program)) {
        Tree tree(program->id, "");
        stop_and_wait(tree, Environment::current(), Step::kAsk);
      }
      event = Event{.pid = reaper.program, .status = 128 + SIGKILL, .by_signal = true};
    }
    event->tree = reaper.tree;
    if (event->kind == Event::kStarted) reaper.program = event->pid;
    if (event->kind == Event::kEnded) reaper.tree = reaper.program = 0;
    events.trees.push_back(std::move(*event));
    return lives;
  }

  Ground ground_;
  int lifeline_;
  os::DescriptorLimit limit_;
  os::ChildStatusGuard child_statuses_;
  os::HeldSignals signals_;
  std::list<Child> reapers_;
  TreeId last_tree_ = 0;
};

}  // namespace

std::unique_ptr<Supervisor> make_supervisor(Ground ground, const std::vector<int>& signals, int lifeline) {
  return std::make_unique<ReaperSupervisor>(ground, signals, lifeline);
}

std::string lingering_text(const std::string& subject, const Event& event) {
  return sformat(
      "{} has ended, but keeps its seat while {} runs, which it started; give a process that is meant to "
      "stay {}=1",
      subject, event.text, kDetachVariable);
}

std::vector<int> stop_signals() {
  return {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGPIPE};
}

}  // namespace gpuseat::exec
