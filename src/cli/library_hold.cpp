#include "cli/library_hold.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <list>

#include "cli/messages.h"
#include "exec/stop.h"
#include "launch/attachment.h"
#include "launch/environment.h"

namespace gpuseat::cli {
namespace {

constexpr int kMostWorkersOnACard = 8;
/// Also finds the end of a process on a kernel that does not tell of it.
constexpr int kLookAtCallerMs = 500;
constexpr double kReleaseSeconds = 2;

/// As a batch begins: a worker for each core, up to eight on a card.
int usual_workers(const Options& options, const reserve::Terms& terms, const Environment& env) {
  if (terms.part) return 1;
  const Plan plan = launch::prepare(options, env, launch::Purpose::kWholeNode).plan;
  const int cores = std::max(plan.node.cores_touching(plan.allocation.cores.pool), 1);
  const int fitting = std::max(cores / options.cores_per_rank.value_or(1), 1);
  if (plan.seats.front().gpus.empty()) return fitting;
  const int cards = length(plan.seats);
  const int reserved = std::max(terms.count.value_or(0) / options.gpus_per_rank.value_or(1), 1);
  if (options.profile) return terms.count ? reserved * options.profile->per_gpu : cards;
  return (terms.count ? reserved : cards) * std::clamp(fitting / cards, 1, kMostWorkersOnACard);
}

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

Hold::Hold(const Invocation& call, const os::ProcessId& caller, bool for_workers) : caller_(caller) {
  Options options = config::read_options(call.settings);
  reserve::Terms terms = reserve::own_terms(call.settings, call.tables, call.env);
  reserve::forgo_suspending(terms);
  if (for_workers) reserve::forgo_lending(terms, "a pool's workers start without gpuseat's library");
  terms.card_user = caller;
  if (!terms.count && terms.time_limit_seconds)
    throw Error("a time limit is given without a reservation", "reserve GPUs too, or leave it out");
  if (const config::Setting* warning = call.settings.find("warn-signal");
      !for_workers && warning != nullptr && warning->level == config::Level::kFlag)
    throw Error("a process that reserves for itself gets no warning",
                "leave out the signal, and handle SIGTERM");
  if (!for_workers && options.ranks) throw Error("a reservation seats one process", "leave out the ranks");
  if (for_workers && !options.ranks) options.ranks = usual_workers(options, terms, call.env);

  Environment env = call.env;
  if (terms.count) {
    // The caller's thread waits for the answer, so it ends now only if the caller is killed.
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    reservation_.emplace(terms, call.operands, options, env, say);
    ::prctl(PR_SET_PDEATHSIG, 0);
    reservation_id_ = split(env.get(launch::kReservationVariable), ',').back();
    // Helpers that the caller starts, and that last as long as it does, must not keep the GPUs.
    if (!for_workers) env.apply({{exec::kWithinVariable, call.env.find(exec::kWithinVariable)}});
  }
  launch_ = terms.count ? launch::prepare(options, env, launch::Purpose::kRun)
                        : entry_.prepare(options, env, launch::Purpose::kRun);
  if (for_workers && launch_.plan.allocation.own_rank) {
    throw Error("this is one of several ranks, and each would deal out the whole node",
                "seat the rank first, so that its workers divide its seat");
  }
  launch::attach(launch_, first_numbers(length(launch_.plan.seats)));
}

void Hold::serve(const os::HeldSignals& endings) {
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
    ::poll(events.data(), events.size(), kLookAtCallerMs);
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
    if (holds<std::string>(orders, "stop") || is_over) return stop_users(users, launch_);
    if (released && users.empty()) return;
    if (released) last_user.emplace(users.back().process);
  }
}

void await_release(const std::string& ledger_directory, const std::string& id) {
  const ledger::Ledger ledger(ledger_directory);
  const os::Deadline deadline = os::Deadline::after(kReleaseSeconds);
  for (os::Backoff backoff; ledger.find(id);) {
    if (!backoff.wait(deadline)) return;
  }
}

}  // namespace gpuseat::cli
