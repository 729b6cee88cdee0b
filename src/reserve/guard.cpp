#include "reserve/guard.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "exec/stopping.h"
#include "os/files.h"
#include "os/spawn.h"

namespace gpuseat::reserve {
namespace {

constexpr double kLongestWarning = 60;
constexpr double kRefreshSeconds = 3600;

/// Keeps standard error, and `answer` as standard output. A guard ends with its program, so no reader waits
/// for it.
void become_guard(int answer) {
  os::keep_only_descriptors({-1, answer, STDERR_FILENO});
  os::reset_signals({SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE, SIGTTOU});
  ::prctl(PR_SET_NAME, "gpuseat-guard");
}

enum class Wake { kTime, kEnded, kCancelled };

/// `sleep` may return kTime early.
void see_out(const os::ProcessId& program, std::optional<double> limit,
             const std::function<Wake(double seconds)>& sleep, const Environment& env, const Say& say) {
  const os::Stopwatch clock;
  const double end = limit.value_or(HUGE_VAL);
  const double warning = std::min(kLongestWarning, end / 5);
  const auto sleep_until = [&](double time) {
    Wake wake = Wake::kTime;
    while (wake == Wake::kTime && clock.seconds() < time)
      wake = sleep(std::min(time - clock.seconds(), kRefreshSeconds));
    return wake;
  };
  Wake wake = sleep_until(end - warning);
  if (wake == Wake::kTime) {
    warn_program(program);
    say("warning", sformat("the time limit ends in {}", duration_text(warning)));
    wake = sleep_until(end);
  }
  if (wake == Wake::kEnded) return;
  say("error",
      wake == Wake::kTime
          ? sformat(
                "the time limit of {} is reached, so the program is stopped; ask for more with --time-limit",
                duration_text(end))
          : "the reservation was cancelled, so the program is stopped");
  stop_program(program, env);
}

int serve(const Terms& terms, const Request& request, Wish wish, const Environment& env, const Say& say) {
  os::Descriptor answer(STDOUT_FILENO);
  try {
    const Ledger ledger(terms.directory);
    // Outlives the entry: the next waiter must not wait for it to close.
    Watch watch(ledger, request.process);
    Entry entry(ledger, request);
    const std::string& id = entry.request().id;
    wish.on_first_wait = [&](const std::string& why) {
      say("note", sformat("request {} waits for {}: {}", id, counted(request.count, "GPU"), why));
    };
    const Ints gpus = wait_for_turn(ledger, entry, watch, wish);
    if (!answer.write_all(sformat("granted {} {}", id, join(gpus, " ")))) return 0;
    answer.close();
    ledger.sweep();
    const auto sleep = [&](double seconds) {
      entry.touch();
      const auto stored = ledger.find(id);
      if (stored && stored->cancelled) return Wake::kCancelled;
      watch.wait(stored ? std::vector{&*stored} : std::vector<const Request*>(),
                 os::Deadline::after(seconds));
      return watch.process_ended() ? Wake::kEnded : Wake::kTime;
    };
    see_out(request.process, terms.time_limit_seconds, sleep, env, say);
  } catch (const Error& error) {
    static_cast<void>(answer.write_all(error.what()));
  }
  return 0;
}

}  // namespace

Grant guard_reservation(const Terms& terms, const Request& request, const Wish& wish, const Environment& env,
                        const Say& say) {
  os::Pipe answer = os::make_pipe();
  os::fork_detached([&] {
    become_guard(answer.write_end.get());
    return serve(terms, request, wish, env, say);
  });
  answer.write_end.close();
  const std::string text = answer.read_end.read_all(os::kMebibyte).value_or("");
  if (text.empty()) throw Error("the process that queues for the GPUs was killed", "run the command again");
  if (!text.starts_with("granted ")) throw Error::relayed(text);
  const Strings fields = words(text);
  Grant grant{fields.at(1)};
  for (std::size_t i = 2; i < fields.size(); ++i) grant.gpus.push_back(to_int(fields[i]).value_or(0));
  return grant;
}

void guard_time_limit(double seconds, const Environment& env, const Say& say) {
  const os::ProcessId program = os::own_process();
  os::fork_detached([&] {
    become_guard(-1);
    const os::ProcessWatch watch(program);
    see_out(
        program, seconds,
        [&](double pause) { return watch.wait(os::Deadline::after(pause)) ? Wake::kEnded : Wake::kTime; },
        env, say);
    return 0;
  });
}

}  // namespace gpuseat::reserve
