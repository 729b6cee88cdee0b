#include "engine/worker_seats.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <list>

#include "exec/stop.h"
#include "launch/environment.h"

namespace gpuseat::engine {
namespace {

/// Also finds the end of a process on a kernel that does not tell of it.
constexpr double kLookAtCallerSeconds = 0.5;
/// A pool that has launched nothing for so long is not worth waking for at every step.
constexpr double kRestingSeconds = 2;

struct SeatUser {
  os::ProcessId process;
  int seat = 0;
};

/// All at once. This process may be in one of the trees, and is not waited for.
void stop_users(const std::vector<SeatUser>& users, const launch::Launch& launch) {
  std::list<exec::Tree> trees;
  std::list<exec::Stop> stops;
  // They took their seats after they started, so /proc does not tell of their MPS daemons.
  for (const auto& [process, seat] : users)
    stops.emplace_back(trees.emplace_back(process, ""), launch::program_environment(launch, seat, {}));
  for (exec::Stop& stop : stops) stop.begin(exec::Step::kAsk);
  const auto runs = [](exec::Tree& tree) {
    return std::ranges::any_of(tree.members(),
                               [](const exec::Member& member) { return member.id.pid != ::getpid(); });
  };
  for (os::Backoff backoff; std::ranges::any_of(trees, runs); backoff.wait(os::Deadline::never())) {
    for (exec::Stop& stop : stops) stop.advance();
  }
}

/// The whole lines that have come. The input's end is no order: Python closes it a little before it ends.
Strings read_orders(os::Descriptor& input, std::string& unread) {
  std::array<char, 4096> bytes{};
  const ssize_t count = TEMP_FAILURE_RETRY(::read(input.get(), bytes.data(), bytes.size()));
  if (count <= 0) {
    input.close();
    return {};
  }
  unread.append(bytes.data(), count);
  const std::size_t whole = unread.rfind('\n') + 1;
  Strings orders = split(unread.substr(0, whole), '\n');
  unread.erase(0, whole);
  return orders;
}

}  // namespace

WorkerSeats::WorkerSeats(const launch::Launch& launch, const os::ProcessId& caller)
    : launch_(launch), caller_(caller) {
  const Plan& plan = launch.plan;
  const programs::Requirements needs = launch::needs_of(launch, plan.options.command);
  for (int at = 0; at < length(plan.seats); ++at) {
    Environment& env =
        environments_.emplace_back(launch::program_environment(launch, at, plan.options.command));
    const Ints& gpus = plan.seats[at].gpus;
    const auto workers = static_cast<int>(std::ranges::count(plan.seats, gpus, &Seat::gpus));
    if (gpus.size() == 1 && workers > 1 && meters_.add(at, gpus.front(), launch, needs, env) != nullptr)
      pilots_.try_emplace(gpus.front(), workers, true);
  }
}

/// A lack of memory is left to the program: a worker keeps its memory from one call to the next, so waiting
/// for it would not help.
double WorkerSeats::steer() {
  const double now = clock_();
  double pause = kLookAtCallerSeconds;
  for (auto& [card, pilot] : pilots_) {
    const search::TaskReadings readings = meters_.read(card, now);
    meters_.hold(card, pilot.step(readings, {.running = length(readings), .most = length(readings)}, now));
    for (const search::TaskReading& reading : readings) {
      if (reading.launches > 0 && now - reading.last_launch < kRestingSeconds) pause = search::kStepSeconds;
    }
  }
  return pause;
}

void WorkerSeats::serve(const os::HeldSignals& endings) {
  const os::ProcessWatch caller(caller_);
  std::vector<SeatUser> users;
  os::Descriptor input(::dup(STDIN_FILENO));
  std::string unread;
  bool released = false;
  std::optional<os::ProcessWatch> last_user;
  for (;;) {
    std::array<pollfd, 4> events{{{input.get(), POLLIN, 0},
                                  {endings.descriptor(), POLLIN, 0},
                                  {caller.descriptor(), POLLIN, 0},
                                  {last_user ? last_user->descriptor() : -1, POLLIN, 0}}};
    ::poll(events.data(), events.size(), static_cast<int>(1000 * steer()));
    const bool is_over = caller.ended() || !endings.take().empty();
    // From now on the caller's orders fail, so every worker is either known here or known there to have no
    // seat.
    if (is_over) ::shutdown(input.get(), SHUT_RD);
    Strings orders;
    while (input && input.wait_readable(os::Deadline::after(0))) append(orders, read_orders(input, unread));
    for (const std::string& order : orders) {
      const Strings fields = words(order);
      const auto user = fields.size() == 3 ? os::process_status(to_int(fields[1]).value_or(0)) : std::nullopt;
      if (user)
        users.push_back(
            {user->id, std::clamp(to_int(fields[2]).value_or(0), 0, length(launch_.plan.seats) - 1)});
    }
    released = released || holds<std::string>(orders, "release");
    std::erase_if(users, [&](const SeatUser& user) {
      return !os::is_running(user.process) || (released && user.process == caller_);
    });
    if (holds<std::string>(orders, "stop") || is_over) {
      for (const auto& [card, pilot] : pilots_) meters_.hold(card, {});
      return stop_users(users, launch_);
    }
    if (released && users.empty()) return;
    if (released) last_user.emplace(users.back().process);
  }
}

}  // namespace gpuseat::engine
