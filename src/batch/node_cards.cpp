#include "batch/node_cards.h"

#include "launch/attachment.h"
#include "launch/environment.h"
#include "launch/seat.h"
#include "placement/seat_environment.h"
#include "placement/seat_escapes.h"
#include "placement/seat_sync.h"
#include "placement/shares.h"
#include "placement/sharing.h"
#include "search/line.h"
#include "search/relief.h"

namespace gpuseat::batch {
namespace {

/// Each running task has its claim and its reaper's channel.
constexpr int kDescriptorsPerTask = 2;
constexpr int kSpareDescriptors = 14;

}  // namespace

NodeCards::NodeCards(engine::SeatPool& pool, Options seating, const BatchOptions& options, Reserved reserved,
                     const Workload& workload, const programs::Requirements& program, launch::Say say)
    : pool_(pool),
      seating_(std::move(seating)),
      options_(options),
      reserved_(std::move(reserved)),
      say_(std::move(say)),
      workload_(workload),
      per_card_(options.per_gpu) {
  if (options.per_gpu && !pool.has_gpus())
    throw Error("--per-gpu is given, and there is no GPU", "use --slots to run on cores");
  if (options.task_mib && !memory_of(pool.cards().front()))
    say_("warning",
         "no driver says how much GPU memory there is, so --task-mem limits nothing; set --slots or "
         "--per-gpu");
  leave_out_unusable_cards();
  if (!per_card_ && !options.automatic && seating_.profile &&
      pool.has_gpus() != seating_.profile->gpu_model.empty())
    per_card_ = seating_.profile->per_gpu;
  if (const auto warning = placement::profile_warning(pool.plan(), seating_.profile)) warn_once(*warning);
  if (!options.slots && pool.has_gpus() && !workload.states_sizes)
    per_card_ ? begin_pacing(program) : begin_steering(program);
  most_tasks_ = std::max((os::DescriptorLimit::left() - kSpareDescriptors) / kDescriptorsPerTask, 1);
  if (most_tasks_ <
      std::min(workload.tasks, options.slots.value_or(per_card_.value_or(pool.seats_by_cores(seating_)) *
                                                      pool.card_count()))) {
    warn_once({"few-descriptors",
               sformat("the limit on open files leaves room for {} at once", counted(most_tasks_, "task")),
               "raise it with `ulimit -n`"});
  }
  if (options.slots) most_tasks_ = std::min(most_tasks_, *options.slots);
  if (!workload.states_sizes) warn_of_capped_slots();
  arrange({.waiting = workload.tasks});
}

void NodeCards::begin_steering(const programs::Requirements& program) {
  const Plan& plan = pool_.plan();
  // The parts of a card share one server's clients, so each keeps to a task on each of its cores.
  if (reserved_.memory_mib && seating_.sync == SyncMode::kAuto) seating_.sync = SyncMode::kSpin;
  const bool is_nvidia = plan.node.gpus[pool_.cards().front()].vendor == Vendor::kNvidia;
  const bool chooses_share = seating_.auto_share && seating_.mps != MpsMode::kOff && is_nvidia;
  const bool takes_turns = is_nvidia && placement::sync_obstacle(plan, program, pool_.launch().env).empty();
  pool_.expect_contexts(program.contexts());
  const Steering& steering =
      steering_.emplace(pool_, seating_, workload_.tasks, chooses_share ? pool_.safe_shares() : Ints(),
                        takes_turns, [this](int card) { return most_by_measure(card); });
  // The first tasks must yield too, or they would keep their cores from the later ones.
  seating_.may_outnumber_cores = steering.passes_cores();
}

void NodeCards::begin_pacing(const programs::Requirements& program) {
  // With one at a time there is no MPS, and the tasks keep their order.
  if (per_card_ > 1 && !reserved_.memory_mib && pool_.can_pass_cores(seating_) &&
      placement::sync_obstacle(pool_.plan(), program, pool_.launch().env).empty())
    steering_.emplace(pool_, seating_, per_card_.value_or(1),
                      [this](int card) { return most_by_measure(card); });
}

void NodeCards::warn_once(const Warning& warning) {
  if (const int known = length(said_); intern(said_, warning.id + warning.remedy) == known)
    say_("warning", warning.text());
}

void NodeCards::note_once(const std::string& text) {
  if (const int known = length(said_); intern(said_, text) == known) say_("note", text);
}

void NodeCards::leave_out_unusable_cards() {
  const std::int64_t least = options_.task_mib.value_or(kSmallestTaskMib);
  const auto is_unusable = [&](int card) {
    return pool_.is_lost(card) || memory_of(card).value_or(least) < least;
  };
  const Ints cards = pool_.cards_not_dropped();
  if (std::ranges::all_of(cards, is_unusable)) {
    if (pool_.is_lost(cards.front())) throw Error("the driver has lost the GPU", "see `gpuseat doctor`");
    if (options_.task_mib)
      throw Error("--task-mem is more than a GPU has free",
                  "lower it, or wait for the memory with --reserve");
    return;
  }
  for (const int card : cards) {
    if (!is_unusable(card) || !pool_.drop(card)) continue;
    say_(
        "warning",
        pool_.is_lost(card)
            ? sformat("the driver has lost GPU {}, so it gets no tasks; see `gpuseat doctor`", label_of(card))
            : sformat(
                  "GPU {} has less than {} MiB free, so it gets no tasks; `gpuseat top` shows who uses it",
                  label_of(card), least));
  }
}

std::optional<std::int64_t> NodeCards::memory_of(int card) const {
  const auto free = pool_.free_mib(card);
  return reserved_.memory_mib ? std::min(free.value_or(*reserved_.memory_mib), *reserved_.memory_mib) : free;
}

int NodeCards::most_on(int card, std::int64_t measured_mib) const {
  const std::int64_t task_mib = options_.task_mib.value_or(measured_mib);
  const auto memory = memory_of(card);
  return task_mib > 0 && memory
             ? static_cast<int>(std::clamp<std::int64_t>(*memory / task_mib, 1, kMostRanks))
             : kMostRanks;
}

int NodeCards::most_by_measure(int card) const {
  return std::min(most_on(card, largest_task_mib_), caps_.most_on(card).value_or(kMostRanks));
}

int NodeCards::spare_on(int card, const Progress& progress) const {
  if (!steering_ || searches() || workload_.states_sizes || pool_.daemon_of(card).empty()) return 0;
  return std::max(steering_->to_start(card, progress) - per_card_.value_or(1), 0);
}

int NodeCards::usual_on(int card, const Progress& progress) const {
  const int cores = pool_.seats_by_cores(seating_);
  // Nothing times tasks of different sizes, and past about ten a card may get less done, not more.
  int usual = per_card_.value_or(has_gpus() ? std::min(cores, search::kUsualPerCard) : cores);
  if (searches()) usual = steering_->to_start(card, progress);
  if (options_.slots) {
    Ints most;
    for (const int one : pool_.cards()) most.push_back(workload_.states_sizes ? kMostRanks : most_on(one));
    usual = spread_slots(*options_.slots, most);
  }
  usual = std::min({usual, pool_.client_limit(), caps_.most_on(card).value_or(kMostRanks)});
  // Fewer tasks divide all the cores among them.
  return workload_.states_sizes
             ? usual
             : std::max(std::min({usual, most_on(card), divide_up(workload_.tasks, pool_.card_count())}), 1);
}

void NodeCards::warn_of_capped_slots() {
  if (!options_.slots && !per_card_) return;
  const int asked = options_.slots.value_or(per_card_.value_or(1) * pool_.card_count());
  int by_memory = 0;
  for (const int card : pool_.cards())
    by_memory +=
        std::min({most_on(card), pool_.client_limit(), per_card_ && !options_.slots ? *per_card_ : asked});
  if (by_memory >= asked) return;
  warn_once(
      {"slots-capped",
       sformat("{} slots are more than fit, so {} are used and the other tasks queue", asked, by_memory),
       by_memory < pool_.client_limit() * pool_.card_count() ? "--task-mem allows no more"
                                                             : "MPS takes no more clients"});
}

void NodeCards::arrange(const Progress& progress) {
  int each = 1;
  for (const int card : pool_.cards()) each = std::max(each, usual_on(card, progress));
  const int at_once = workload_.states_sizes
                          ? each * pool_.card_count()
                          : std::min({each * pool_.card_count(), std::max(workload_.tasks, 1), most_tasks_});
  // A second task brings MPS, which one that already runs could not join.
  const bool shares_anyway = workload_.shares_within_task || seating_.may_outnumber_cores;
  const int seats = shares_anyway && !seating_.cores_per_rank
                        ? std::max(at_once, std::min(2 * pool_.card_count(), 2 * at_once))
                        : at_once;
  if (!std::exchange(must_arrange_, false) && (seats == pool_.size() || progress.waiting == 0)) return;
  Options seating = seating_;
  if (!workload_.shares_gpus && seating.mps == MpsMode::kAuto && !seating.share &&
      !seating.memory_limit_mib && pool_.plan().daemons.empty())
    seating.mps = MpsMode::kOff;
  for (const Warning& warning : pool_.arrange(seats, seating)) say_("warning", warning.text());
  for (const Daemon& daemon : pool_.plan().daemons) {
    if (daemons_.emplace(daemon.directory, daemon).second) faults_.look(daemon);
  }
  // Once tasks are clients, later ones must be too, or the two kinds would take turns.
  if (std::ranges::all_of(pool_.plan().seats, [](const Seat& seat) { return seat.daemon >= 0; }))
    seating_.mps = MpsMode::kOn;
}

const admit::Capacity& NodeCards::capacity(const Progress& progress) {
  const auto has_spare = [&](int card) { return spare_on(card, progress) > 0; };
  // Spare tasks have no cores of their own.
  if (!seating_.may_outnumber_cores && std::ranges::any_of(pool_.cards(), has_spare))
    must_arrange_ = seating_.may_outnumber_cores = true;
  if (progress.waiting > 0) arrange(progress);
  capacity_ = pool_.capacity();
  std::erase_if(capacity_.cards, [&](const admit::Card& card) {
    return holds(lost_, card.id) || !holds(pool_.cards(), card.id);
  });
  capacity_.most_tasks = most_tasks_;
  capacity_.usual_memory_mib = options_.task_mib.value_or(workload_.states_sizes ? kSmallestTaskMib : 0);
  for (admit::Card& card : capacity_.cards) {
    card.memory_mib = memory_of(card.id);
    card.usual_tasks = usual_on(card.id, progress);
    card.spare_tasks = spare_on(card.id, progress);
    card.most_processes = pool_.client_limit();
    card.most_tasks = std::min(per_card_ && !options_.slots ? *per_card_ + card.spare_tasks : kMostRanks,
                               caps_.most_on(card.id).value_or(kMostRanks));
    // Those that wait for memory have the first claim on it.
    if (lacking_.contains(card.id))
      card.most_tasks = std::max(std::min(card.most_tasks, pool_.tasks_on(card.id)), 1);
  }
  return capacity_;
}

exec::Program NodeCards::occupy(TaskSeat& task, const Strings& command, const EnvironmentChanges& variables,
                                const Progress& progress) {
  auto [launch, index] = pool_.occupy(task.grant);
  launch.env.apply(variables);
  const Seat& seat = launch.plan.seats[index];
  task.index = index;
  task.gpus = seat.gpus;
  task.labels = launch.plan.node.gpu_labels(seat.gpus);
  task.daemon = seat.daemon < 0 ? "" : launch.plan.daemons[seat.daemon].directory;
  const programs::Requirements needs = launch::needs_of(launch, command);
  if (const auto escape = placement::escape_error(launch.plan, needs.escapes)) {
    pool_.vacate(task.grant, index);
    throw Error(*escape);
  }
  for (const Warning& warning : placement::program_warnings(launch.plan, index, launch.env, needs))
    warn_once(warning);
  exec::Program program = launch::program_in_seat(
      launch, index, command,
      launch::program_environment(launch, index, command, needs, sharing_for(task, seat, progress)));
  if (task.grant.cards.size() != 1 || !has_gpus()) return program;
  if (task.grant.demand.cores == 0 && task.grant.demand.fraction == 0) pool_.let_float(task.card(), program);
  if (pool_.size() > length(pool_.capacity().cards)) {
    // It may meet a lack before the next step.
    if (meter::Page* page = meters_.add(task.task, task.card(), launch, needs, program.env))
      page->set_company(true);
  }
  if (steering_) {
    pool_.expect_contexts(needs.contexts());
    steering_->task_started(task.task, task.card(), progress.now);
    line_up(task.card(), meters_.read(task.card(), progress.now));
  }
  return program;
}

void NodeCards::vacate(const TaskSeat& seat, Outcome outcome, const Progress& progress) {
  pool_.vacate(seat.grant, seat.index);
  if (outcome == Outcome::kDone) caps_.succeeded(seat.card());
  last_ends_[seat.card()] = progress.now;
  const engine::TaskMeters::Times times = meters_.remove(seat.task);
  if (steering_ && seat.grant.cards.size() == 1)
    steering_->task_ended(seat.task, seat.card(), times, progress);
}

double NodeCards::steer(engine::Engine& engine, const Progress& progress) {
  const double seconds = progress.now - std::exchange(last_step_, progress.now);
  lacking_.clear();
  for (const int card : pool_.all_cards()) {
    const search::TaskReadings readings = meters_.read(card, engine);
    if (steering_) {
      meters_.hold(card, steering_->step(card, readings, progress));
      line_up(card, readings);
    }
    relieve(card, readings, engine, seconds);
  }
  return meters_.empty() ? HUGE_VAL : search::kStepSeconds;
}

void NodeCards::line_up(int card, const search::TaskReadings& readings) {
  const Ints behind = steering_->mostly_starting(card) ? Ints() : search::behind_in_line(readings);
  for (const search::TaskReading& reading : readings)
    meters_.page(reading.task).set_in_line(holds(behind, reading.task));
}

/// A task is not to see a lack of memory that sharing has caused.
void NodeCards::relieve(int card, search::TaskReadings readings, engine::Engine& engine, double seconds) {
  int lacks = 0;
  for (search::TaskReading& reading : readings) {
    meters_.page(reading.task).set_company(pool_.tasks_on(card) > 1 || reading.lack);
    if (!reading.lack) continue;
    ++lacks;
    reading.lack->since = std::max(reading.lack->since, last_ends_[card]);
    engine.extend_limit(reading.task, seconds);
  }
  if (lacks == 0) return;
  const search::Relief relief = search::relieve(readings, memory_of(card), engine.now());
  for (const int task : relief.retry) meters_.page(task).retry();
  for (const int task : relief.fail) meters_.page(task).let_fail();
  if (relief.evict) engine.stop(*relief.evict, Outcome::kStopped, exec::Step::kAsk);
  if (lacks == length(relief.fail)) return;
  lacking_.insert(card);
  caps_.lower(card, std::max(pool_.tasks_on(card) - lacks, 1));
  note_once(
      sformat("GPU {} has too little memory for all its tasks, so some wait for others to end; --task-mem "
              "spares them that",
              label_of(card)));
}

std::map<pid_t, int> NodeCards::review(const Workload& workload, bool none_waits,
                                       const std::vector<pid_t>& firsts) {
  const Ints before = pool_.cards();
  elastic_.follow(!none_waits);
  const bool have_cards_changed = pool_.look_at_ledger() || pool_.cards() != before;
  if (have_cards_changed && !none_waits && has_gpus() && pool_.cards() != before)
    say_("note", sformat("other launches have come or gone, so tasks now go to GPU {}",
                         pool_.plan().node.gpu_labels(pool_.cards())));
  const Strings idle = elastic_.take_idle(none_waits && !firsts.empty());
  must_arrange_ =
      must_arrange_ || have_cards_changed || !idle.empty() || workload.shares_gpus != workload_.shares_gpus;
  workload_ = workload;
  for (const std::string& directory : pool_.leave_daemons(false)) {
    daemons_.erase(directory);
    faults_.forget(directory);
  }
  for (const std::string& card : idle) reserved_.give_back(card);
  if (!has_gpus() || firsts.empty()) return {};
  if (steering_) steering_->note_host_memory();
  // The last tasks would be charged with the server's memory.
  if (steering_ && !none_waits)
    largest_task_mib_ = std::max(largest_task_mib_, pool_.memory_per_task() * 5 / 4);
  if (!watch_) watch_.emplace(pool_.plan().node, pool_.all_gpus());
  return watch_->read(firsts);
}

bool NodeCards::make_room(const TaskSeat& seat, Shortage shortage, int beside) {
  return shortage == Shortage::kMemory ? make_room_in_memory(seat.card(), seat.task, beside)
                                       : make_room_in_mps(seat, beside);
}

bool NodeCards::make_room_in_memory(int card, int task, int beside) {
  if (beside == 0) {
    const auto has_twice_the_room = [&](int other) {
      return memory_of(card) && memory_of(other) > 2 * *memory_of(card);
    };
    if (workload_.states_sizes || std::ranges::none_of(pool_.cards(), has_twice_the_room) ||
        !pool_.drop(card))
      return false;
    say_("note", sformat("a task ran out of memory alone on GPU {}, so the batch goes on with the GPUs that "
                         "have more free",
                         label_of(card)));
    return must_arrange_ = true;
  }
  if (!has_gpus()) return false;
  note_once(
      "a task ran out of GPU memory beside others, and will run again among fewer; --task-mem spares the "
      "attempt");
  if (caps_.ran_out(card, task, beside))
    note_once(sformat("several tasks ran out of GPU memory, so for now GPU {} gets {}", label_of(card),
                      counted(beside, "task")));
  return true;
}

bool NodeCards::make_room_in_mps(const TaskSeat& seat, int beside) {
  if (seat.daemon.empty() || beside == 0) return false;
  note_once("MPS had no room for a task's CUDA context, so it will run again among fewer");
  // A task that is turned away again and again, or whose size is its own, says nothing about the others.
  if (turned_away_.insert(seat.task).second && !workload_.states_sizes && beside < pool_.client_limit())
    pool_.lower_client_limit(beside + 1);
  return true;
}

bool NodeCards::drop_if_lost(const Ints& cards) {
  for (const int card : without(cards, lost_)) {
    if (!pool_.is_lost(card)) continue;
    lost_.push_back(card);
    must_arrange_ = pool_.drop(card) || must_arrange_;
    say_("warning",
         sformat("the driver has lost GPU {}, so its tasks will run again elsewhere; see `gpuseat doctor`",
                 label_of(card)));
  }
  return !common(cards, lost_).empty();
}

EnvironmentChanges NodeCards::sharing_for(const TaskSeat& task, const Seat& seat,
                                          const Progress& progress) const {
  EnvironmentChanges changes;
  if (workload_.states_sizes || seat.gpus.empty()) return changes;
  const CardSetting setting = searches() ? steering_->setting(task.card(), progress) : CardSetting();
  if (setting.one_connection) changes[placement::kConnectionsVariable] = "1";
  if (!seat.share) return changes;
  const Plan& plan = pool_.plan();
  int share = searches() && seating_.auto_share ? setting.share : *seat.share;
  // A cap slows a task that is left with little company.
  if (progress.waiting < pool_.size()) {
    const int company =
        divide_up(progress.waiting + 1, pool_.card_count()) + static_cast<int>(std::lround(task.work_beside));
    if (company < search::kUsualPerCard)
      share = std::max(share, placement::automatic_share(plan.node.gpus[seat.gpus.front()], company));
  }
  // A client gets the lower of its own share and its daemon's, so that is the one that must be safe.
  const Daemon& daemon = plan.daemons[seat.daemon];
  const auto is_safe = [&](int gpu) {
    return placement::share_is_safe(plan.node.gpus[gpu],
                                    std::min<double>(share, launch::imposed_share(pool_.launch(), daemon)));
  };
  if (share != *seat.share && is_safe(seat.gpus.front()) && std::ranges::all_of(daemon.serves, is_safe))
    changes[placement::kShareVariable] = std::to_string(share);
  return changes;
}

}  // namespace gpuseat::batch
