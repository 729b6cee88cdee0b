#include "launch/neighbours.h"

#include <fcntl.h>
#include <unistd.h>

#include "driver/variables.h"
#include "exec/tree.h"
#include "ledger/cards.h"
#include "os/files.h"
#include "os/runtime_directory.h"
#include "placement/sharing.h"

namespace gpuseat::launch {
namespace {

/// A launch that is stopped while it chooses must not hold up the others for long.
constexpr double kTurnPatienceSeconds = 5;

/// One of this user's launches chooses at a time, so that those which start together see each other.
os::Descriptor take_turn(const RuntimeOptions& options) {
  const os::RuntimeDirectory runtime(options.runtime_parent);
  if (!runtime.is_trusted()) return {};
  os::Descriptor turn = os::Descriptor::open(runtime.file("ledger.lock"), O_RDWR | O_CREAT | O_NOFOLLOW);
  if (turn) static_cast<void>(turn.lock(os::Deadline::after(kTurnPatienceSeconds)));
  return turn;
}

std::optional<ledger::Ledger> usable_ledger(const RuntimeOptions& options) {
  try {
    return ledger::Ledger(options.ledger_directory);
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The same for all ranks of a launch. In doubt it is the same for two launches too, which then get the same
/// seats, as they would without a ledger; ranks that took each other for rivals would get wrong ones.
std::string launch_id(const Launch& launch) {
  const rank::Launcher* launcher = launch.who.launcher;
  std::string mark = launcher == nullptr ? "" : launch.env.get(launcher->launch_id);
  if (mark.empty() && launcher != nullptr && launcher->derive == nullptr) {
    const rank::Surroundings around = rank::look_around(launch.env);
    const rank::Ancestor* parent = rank::launcher_process(around, *launcher);
    if (parent != nullptr && holds(words(launcher->daemons), parent->name))
      mark = sformat("{} {}", parent->id.pid, parent->id.started);
  }
  return digest(sformat("{} {} {} {} {} {}", ::geteuid(), launch.host, launch.job.name(), launch.job.step,
                        launch.who.size, mark));
}

/// `alone` if the narrower launch cannot be seated.
Launch narrowed(Launch alone, const ledger::Narrowing& narrowing, Purpose purpose) {
  if (narrowing.empty()) return alone;
  const Plan& plan = alone.plan;
  Options options = plan.options;
  if (plan.allocation.own_rank && alone.who.size > 1) options.local_rank = plan.allocation.own_rank;
  Ints left_out;
  for (const int gpu : plan.allocation.gpus.positions()) {
    if (!holds(narrowing.left_out, ledger::card_name(plan.node, gpu))) continue;
    left_out.push_back(gpu);
    options.exclude_gpus.push_back(option_word(plan.node.gpus[gpu]));
  }
  if (!narrowing.cpus.empty() && !plan.allocation.cores.keep &&
      plan.allocation.cores.pool.includes(narrowing.cpus))
    options.cpus = narrowing.cpus;
  try {
    Launch launch = prepare(options, alone.env, purpose);
    Strings& reasons = launch.plan.remarks.reasons;
    if (!left_out.empty())
      reasons.push_back(
          sformat("GPU {} is left to other launches, by the ledger", plan.node.gpu_labels(left_out)));
    if (options.cpus)
      reasons.push_back(sformat("CPUs {} are the ones that other launches use least", options.cpus->list()));
    return launch;
  } catch (const Error&) {
    return alone;
  }
}

int most_on_a_gpu(const Plan& plan) {
  const Ints loads = placement::ranks_per_gpu(plan);
  return loads.empty() ? 0 : std::ranges::max(loads);
}

}  // namespace

LedgerEntry::~LedgerEntry() {
  if (written_ && entry_.size == 1) ledger_->remove_launch(entry_.id);
}

bool LedgerEntry::open(const Launch& launch, const Strings& command) {
  ledger_ = usable_ledger(launch.plan.options);
  entry_.size = launch.plan.allocation.own_rank ? launch.who.size : 1;
  entry_.id = entry_.size > 1 ? launch_id(launch) : ledger::random_id();
  entry_.user = ::geteuid();
  entry_.within = split(launch.env.get(exec::kWithinVariable), ',');
  append(entry_.within, split(launch.env.get(kReservationVariable), ','));
  entry_.command_words = length(command);
  if (entry_.process.pid == 0) entry_.process = os::own_process();
  entry_.ranks = {{entry_.size > 1 ? launch.who.rank.value_or(0) : 0, entry_.process}};
  return ledger_.has_value();
}

ledger::Entries LedgerEntry::others() const {
  if (!ledger_) return {};
  return filtered(ledger_->users(), [&](const ledger::Entry& other) {
    return other.id != entry_.id && !holds(entry_.within, other.id);
  });
}

ledger::Entry LedgerEntry::complete(ledger::Entry entry) const {
  std::tie(entry.id, entry.user, entry.process, entry.arrival, entry.since, entry.command_words, entry.size,
           entry.ranks) = std::tie(entry_.id, entry_.user, entry_.process, entry_.arrival, entry_.since,
                                   entry_.command_words, entry_.size, entry_.ranks);
  entry.within = entry_.within;
  return entry;
}

bool LedgerEntry::write(ledger::Entry entry) {
  entry_ = complete(std::move(entry));
  try {
    if (ledger_) ledger_->write_launch(entry_);
    return written_ = ledger_.has_value();
  } catch (const Error&) {
    return written_ = false;
  }
}

std::optional<ledger::Narrowing> LedgerEntry::join_first_rank(int rank) const {
  const auto first = entry_.size > 1 ? ledger_->own_launch(entry_.id) : std::nullopt;
  // A rank that comes for the second time, to a launch that has ended, begins the next one.
  if (!first || (first->ranks.contains(rank) ? !ledger::has_running_rank(*first) : ledger::is_over(*first)))
    return std::nullopt;
  ledger_->add_rank(entry_.id, rank, entry_.process);
  return first->narrowing;
}

Launch LedgerEntry::prepare(const Options& options, const Environment& env, Purpose purpose,
                            const os::ProcessId& process) {
  Launch alone = launch::prepare(options, env, purpose);
  const bool enters = purpose >= Purpose::kWholeNode;
  entry_.process = process;
  if ((!enters && !options.topology.empty()) || !open(alone, options.command)) return alone;
  if (enters) mark_within(alone.env, entry_.id);

  const int rank = entry_.ranks.begin()->first;
  const os::Descriptor turn = enters ? take_turn(options) : os::Descriptor();
  if (const auto chosen = enters ? join_first_rank(rank) : std::nullopt)
    return narrowed(std::move(alone), *chosen, purpose);

  const ledger::Entries neighbours = others();
  const ledger::Narrowing narrowing =
      neighbours.empty() ? ledger::Narrowing() : ledger::keep_apart(alone.plan, neighbours);
  std::optional<Launch> apart;
  if (!narrowing.empty()) apart = narrowed(alone, narrowing, purpose);
  ledger::Entry entry = complete(ledger::entry_for((apart ? *apart : alone).plan));
  entry.narrowing = narrowing;
  // The other ranks could not learn of the choice.
  if (enters && !write(entry) && entry.size > 1) return alone;
  if (apart && most_on_a_gpu(apart->plan) > most_on_a_gpu(alone.plan)) {
    apart->plan.remarks.own_warnings.push_back(
        {"shared-gpu",
         sformat("others have reserved some GPUs, so {} ranks share each of the rest",
                 most_on_a_gpu(apart->plan)),
         "wait for more with --reserve"});
  }
  Launch& launch = apart ? *apart : alone;
  // The launch that gave this one its seat has said what there is to say.
  if (!launch.who.inside_seat) append(launch.plan.remarks.own_warnings, ledger::clashes(entry, neighbours));
  return std::move(launch);
}

int claim_local_rank(const RuntimeOptions& options, const std::string& job, int size) {
  const os::Descriptor turn = take_turn(options);
  auto ledger = usable_ledger(options);
  if (!ledger) ledger.emplace(os::RuntimeDirectory(options.runtime_parent).path());
  const std::string id = digest(sformat("claims {} {} {} {}", ::geteuid(), os::host_name(), job, size));
  ledger::Entry claims = ledger->own_launch(id).value_or(ledger::Entry());
  for (int step = 1; step <= size; ++step) {
    const int rank = (claims.last_rank + step) % size;
    if (claims.ranks.contains(rank) && os::is_running(claims.ranks[rank])) continue;
    if (claims.id.empty() || claims.rank_lines > 2 * size) {
      std::erase_if(claims.ranks, [](const auto& held) { return !os::is_running(held.second); });
      claims.kind = ledger::Kind::kRun;
      claims.stage = ledger::Stage::kHolding;
      claims.id = id;
      claims.size = size;
      claims.since = 0;
      ledger->write_launch(claims);
    }
    ledger->add_rank(id, rank, os::own_process());
    return rank;
  }
  throw Error(sformat("all {} on this node are taken", counted(size, "seat")), "pass a larger --local-size");
}

void mark_within(Environment& env, const std::string& id) {
  const std::string outer = env.get(exec::kWithinVariable);
  // A detached process keeps out of the tree that it came from, not out of those that it starts.
  const bool detached = !env.get(exec::kDetachVariable).empty();
  if (detached) env.apply({{driver::kPageVariable, std::nullopt}});
  env.apply({{exec::kDetachVariable, std::nullopt},
             {exec::kWithinVariable, outer.empty() || detached ? id : outer + "," + id}});
}

std::string option_word(const Gpu& gpu) { return gpu.uuid.empty() ? std::to_string(gpu.index) : gpu.uuid; }

}  // namespace gpuseat::launch
