#include "engine/copies.h"

#include <unistd.h>

#include <map>

#include "exec/supervisor.h"

namespace gpuseat::engine {
namespace {

class Copies {
 public:
  Copies(const Launch& launch, int lifeline, const Say& say)
      : launch_(launch),
        say_(say),
        supervisor_(exec::make_supervisor(
            exec::Ground::kForeground,
            {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGCONT, SIGURG, SIGWINCH},
            lifeline)) {}

  CopiesEnding run(const Strings& command) {
    try {
      const std::optional<int> own = launch_.plan.allocation.own_rank;
      for (const int rank : own ? Ints{*own} : first_numbers(length(launch_.plan.seats))) {
        exec::Program program = program_in_seat(launch_, rank, command);
        if (rank == own.value_or(0)) program.input = STDIN_FILENO;
        running_[supervisor_->start(program)].rank = rank;
      }
    } catch (const Error& error) {
      fail(error);
    }
    while (!running_.empty()) {
      const exec::Events events = supervisor_->wait(HUGE_VAL);
      for (const os::Signal& signal : events.signals) pass_on(signal);
      for (const exec::Event& event : events.trees) handle(event);
    }
    if (failure_) throw Error(*failure_);
    return {status_, had_interrupt_ && by_signal_ && status_ == 128 + SIGINT, had_termination_, warned_};
  }

 private:
  struct Copy {
    int rank = 0;
    bool started = false;
  };

  void fail(const Error& error) {
    if (!failure_) failure_ = error;
    for (const auto& entry : running_) supervisor_->stop(entry.first, exec::Step::kAsk, 0);
  }

  void pass_on(const os::Signal& signal) {
    had_interrupt_ = had_interrupt_ || signal.number == SIGINT;
    had_termination_ = had_termination_ || signal.number == SIGTERM;
    // The terminal sends its keys' signals to the copies as well, if they were there by then.
    const bool is_key = signal.from_terminal && holds<int>({SIGINT, SIGQUIT, SIGWINCH}, signal.number);
    for (const auto& [tree, copy] : running_)
      supervisor_->pass_on(tree, {signal.number, is_key && copy.started});
  }

  void handle(const exec::Event& event) {
    Copy& copy = running_.at(event.tree);
    if (event.kind == exec::Event::kStarted) {
      copy.started = true;
      if (!event.text.empty()) fail(Error::relayed(event.text, event.status));
      if (event.preference_refused != 0 && !std::exchange(said_memory_, true))
        warn_of_memory(launch_, copy.rank, event.preference_refused, say_);
    } else if (event.kind == exec::Event::kLingers) {
      if (!std::exchange(said_lingering_, true))
        say_("note", exec::lingering_text(sformat("copy {}", copy.rank), event));
    } else {
      if (status_ == 0) std::tie(status_, by_signal_) = std::tie(event.status, event.by_signal);
      warned_ = warned_ || event.warned;
      running_.erase(event.tree);
    }
  }

  const Launch& launch_;
  const Say& say_;
  std::unique_ptr<exec::Supervisor> supervisor_;
  std::map<exec::TreeId, Copy> running_;
  int status_ = 0;
  bool by_signal_ = false;
  bool had_interrupt_ = false;
  bool had_termination_ = false;
  bool warned_ = false;
  bool said_memory_ = false;
  bool said_lingering_ = false;
  std::optional<Error> failure_;
};

}  // namespace

CopiesEnding run_copies(const Launch& launch, const Strings& command, int lifeline, const Say& say) {
  return Copies(launch, lifeline, say).run(command);
}

}  // namespace gpuseat::engine
