#include "engine/copies.h"

#include <unistd.h>

#include "engine/engine.h"

namespace gpuseat::engine {
namespace {

class Copies : public Source {
 public:
  Copies(const Launch& launch, const Strings& command, Engine& engine, const Say& say)
      : launch_(launch), command_(command), engine_(engine), say_(say) {}

  void start_tasks() override {
    if (std::exchange(has_started_, true)) return;
    const std::optional<int> own = launch_.plan.allocation.own_rank;
    for (const int rank : own ? Ints{*own} : first_numbers(length(launch_.plan.seats))) {
      exec::Program program = launch::program_in_seat(launch_, rank, command_);
      if (rank == own.value_or(0)) program.input = STDIN_FILENO;
      engine_.start(rank, program);
    }
  }

  void on_signal(const os::Signal& signal) override {
    had_interrupt_ = had_interrupt_ || signal.number == SIGINT;
    ending_.terminated = ending_.terminated || signal.number == SIGTERM;
    // The terminal sends its keys' signals to the copies as well, if they were there by then.
    const bool is_key = signal.from_terminal && holds<int>({SIGINT, SIGQUIT, SIGWINCH}, signal.number);
    for (const auto& [rank, copy] : engine_.attempts())
      engine_.pass_on(rank, {signal.number, is_key && copy.pid != 0});
  }

  void on_event(const Attempt& copy, const exec::Event& event) override {
    if (event.kind == exec::Event::kLingers) {
      if (!std::exchange(said_lingering_, true))
        say_("note", exec::lingering_text(sformat("copy {}", copy.task), event));
      return;
    }
    if (!event.text.empty()) throw Error::relayed(event.text, event.status);
    if (event.preference_refused != 0 && !std::exchange(said_memory_, true))
      launch::warn_of_memory(launch_, copy.task, event.preference_refused, say_);
  }

  void on_end(const Attempt& /*copy*/, const exec::Event& event) override {
    ending_.warned = ending_.warned || event.warned;
    if (ending_.status != 0) return;
    ending_.status = event.status;
    by_signal_ = event.by_signal;
  }

  void on_error() override { engine_.stop_all(exec::Step::kAsk); }

  [[nodiscard]] CopiesEnding ending() const {
    CopiesEnding ending = ending_;
    ending.interrupted = had_interrupt_ && by_signal_ && ending.status == 128 + SIGINT;
    return ending;
  }

 private:
  const Launch& launch_;
  const Strings& command_;
  Engine& engine_;
  const Say& say_;
  CopiesEnding ending_;
  bool has_started_ = false;
  bool by_signal_ = false;
  bool had_interrupt_ = false;
  bool said_memory_ = false;
  bool said_lingering_ = false;
};

}  // namespace

CopiesEnding run_copies(const Launch& launch, const Strings& command, int lifeline, const Say& say) {
  const auto supervisor = exec::make_supervisor(
      exec::Ground::kForeground,
      {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU, SIGCONT, SIGURG, SIGWINCH},
      lifeline);
  Engine engine(*supervisor, steady_clock());
  Copies copies(launch, command, engine, say);
  engine.run(copies);
  return copies.ending();
}

}  // namespace gpuseat::engine
