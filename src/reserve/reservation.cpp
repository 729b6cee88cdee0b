#include "reserve/reservation.h"

#include "base/archive.h"
#include "driver/variables.h"
#include "launch/launch.h"
#include "launch/neighbours.h"
#include "ledger/cards.h"
#include "ledger/own_request.h"
#include "os/binding.h"
#include "os/process_list.h"
#include "os/runtime_directory.h"
#include "os/spawn.h"
#include "placement/gpu_selection.h"
#include "placement/seat_memory.h"
#include "placement/seat_sync.h"
#include "topology/meters.h"

namespace gpuseat::reserve {
namespace {

/// The CPUs from before the outermost reservation, and then NAME=VALUE for the variables below.
constexpr const char* kOutsideVariable = "GPUSEAT_SEAT_OUTSIDE";
constexpr char kOutsideSeparator = ';';
constexpr std::string_view kMasks =
    "CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK";
constexpr std::string_view kMpsVariables =
    "CUDA_MPS_PIPE_DIRECTORY CUDA_MPS_ACTIVE_THREAD_PERCENTAGE CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";

void note_outside(Environment& env) {
  if (env.has(kOutsideVariable)) return;
  std::string text = os::affinity().value_or(IdSet()).list();
  for (const std::string& name : words(sformat("{} {}", kMasks, kMpsVariables))) {
    if (env.has(name)) text += sformat("{}{}={}", kOutsideSeparator, name, env.get(name));
  }
  env.set(kOutsideVariable, text);
}

/// What each card has for programs, in MiB; 0 where no driver says. In a child, since NVML does not survive
/// the fork of the guard.
Ints card_memories(const ledger::Offer& offer) {
  const os::Finished child = os::run_forked(
      [&](const os::Descriptor& output) {
        Ints sizes;
        for (const auto& meter : topology::meters_for(offer.node, offer.gpus, gpu::Detail::kProcesses)) {
          const gpu::Reading reading = meter->read();
          sizes.push_back(
              static_cast<int>(reading.values[gpu::kMemoryTotal].value_or(0) - reading.driver_mib));
        }
        return output.write_all(archive::encode(sizes)) ? 0 : 1;
      },
      os::Deadline::after(120));
  Ints sizes = archive::decode<Ints>(child.output).value_or(Ints());
  sizes.resize(offer.gpus.size());
  return sizes;
}

/// A request, with the cards that would do for it.
class Inquiry {
 public:
  Inquiry(const Terms& terms, const Options& options, const Environment& env) : terms_(terms) {
    if (terms.count != 0) ask_for_cards(options, env);
    write_terms(terms, request_);
    // What would be refused after the wait is refused before it.
    Options trial = options;
    narrow_as_if_idle(trial);
    const launch::Launch launch = launch::prepare(trial, env, launch::Purpose::kWholeNode);
    if (const int ranks = options.ranks.value_or(1); ranks != length(launch.plan.seats))
      launch::reseat(launch, ranks, trial);
    if (terms_.lend_after_seconds) check_lending(launch);
  }

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] const ledger::Offer& offer() const { return offer_; }
  [[nodiscard]] const ledger::Entry& request() const { return request_; }

  void narrow_as_if_idle(Options& options) const {
    const ledger::State state = ledger::choose(request_, request_.cards, {}, offer_, {});
    narrow(state.taken, state.cpus, options);
  }

  void narrow_to_all(Options& options) const {
    narrow(request_.cards, ledger::cpus_of(request_, request_.cards, {}, offer_), options);
  }

  void narrow(const Strings& cards, const IdSet& cpus, Options& options) const {
    if (cards.empty()) return;
    options.gpus.clear();
    options.exclude_gpus.clear();
    for (const std::string& card : cards) options.gpus.push_back(launch::option_word(gpu_of(card)));
    if (!options.keep_cpus && !cpus.empty()) options.cpus = cpus;
    if (!options.visible) options.visible = Visibility::kOwn;
    if (terms_.part) options.part = {request_.demand_on(cards.front()).memory_mib, terms_.part->fraction > 0};
    // A process that reserves for itself has started without gpuseat's library, so MPS must limit it. One
    // that asks to lend loads the library.
    if (!terms_.can_suspend && terms_.lending_flag.empty() && options.mps != MpsMode::kOff)
      options.memory_limit_mib = placement::memory_limit_mib(options);
  }

 private:
  [[nodiscard]] const Gpu& gpu_of(const std::string& card) const {
    return offer_.node.gpus[offer_.gpus[position(request_.cards, card)]];
  }

  void check_lending(const launch::Launch& launch) {
    const Plan& plan = launch.plan;
    if (offer_.node.gpus[offer_.gpus.front()].vendor != Vendor::kNvidia)
      return forgo_lending(terms_, "only NVIDIA's driver can park a program");
    if (const std::string why = placement::sync_obstacle(plan, plan.allocation.program, launch.env);
        !why.empty())
      return forgo_lending(terms_, why + ", so its calls to the driver would not be seen");
    if (plan.seats.front().daemon >= 0)
      forgo_lending(terms_, "the program would run under MPS",
                    "add --mps off, or ask for a part with --gpu-mem alone");
  }

  void ask_for_cards(const Options& options, const Environment& env) {
    if (!options.map_gpu.empty() || options.visible == Visibility::kKeep || options.gpus_per_rank == 0) {
      throw Error(
          sformat("{} chooses the GPUs, so it cannot go with --map-gpu, --visible keep or --gpus-per-rank 0",
                  terms_.origin),
          "leave that out, narrow the choice with --gpus, or pass --reserve none");
    }
    find_cards(options, env);
    if (terms_.part || terms_.least_memory_mib > 0) keep_large_enough();
    const int count = terms_.count.value_or(1);
    if (count > length(offer_.gpus)) {
      throw Error(sformat("{} {} is more than the {} that can be had here", terms_.origin, count,
                          counted(offer_.gpus.size(), "GPU")),
                  sformat("ask for {} or fewer", offer_.gpus.size()));
    }
    ledger::name_cards(request_, offer_.node, offer_.gpus);
    for (const int gpu : offer_.gpus) offer_.cpus.push_back(cpus_by_gpu_[gpu]);
    // In exclusive mode a second user's MPS server could not start.
    request_.admits_other_users =
        terms_.admits_other_users && std::ranges::none_of(offer_.gpus, [&](int gpu) {
          return offer_.node.gpus[gpu].mode == gpu::ComputeMode::kExclusive;
        });
  }

  void find_cards(const Options& options, const Environment& env) {
    // A card has the same cores whatever else a request narrows, so that holders' cores do not overlap.
    Options whole{{.local_rank = options.local_rank, .local_size = options.local_size},
                  {.vendor = options.vendor, .gpus_per_rank = 1, .gpus_asked_by = terms_.origin},
                  {.keep_cpus = options.keep_cpus, .cpus = options.cpus},
                  {.mps = MpsMode::kOff},
                  options};
    const launch::Launch launch = launch::prepare(whole, env, launch::Purpose::kWholeNode);
    if (launch.plan.allocation.own_rank) {
      throw Error(
          sformat("with {}, each rank would reserve GPUs of its own", terms_.origin),
          "reserve around the launcher: `gpuseat run --reserve K -- mpirun ...`, or pass --reserve none");
    }
    whole.gpus = options.gpus;
    whole.exclude_gpus = options.exclude_gpus;
    GpuAllocation wanted = launch.plan.allocation.gpus;
    Remarks unheard;
    placement::select_gpus(launch.plan.node, whole, wanted, unheard);
    offer_ = {launch.plan.node, wanted.positions()};
    cpus_by_gpu_.resize(offer_.node.gpus.size());
    for (const Seat& seat : launch.plan.seats) {
      for (const int gpu : options.keep_cpus ? Ints() : seat.gpus) cpus_by_gpu_[gpu] |= seat.cpus;
    }
  }

  void keep_large_enough() {
    const Ints sizes = card_memories(offer_);
    const int largest = std::ranges::max(sizes);
    if (terms_.least_memory_mib > 0 && largest == 0)
      throw Error("--gpu-mem cannot be met, since no driver says how much memory the GPUs have",
                  "ask for a fraction, as in --reserve 1/4");
    if (terms_.least_memory_mib > largest)
      throw Error(sformat("--gpu-mem is more than any GPU here has, which is {} MiB", largest),
                  "ask for less");
    const Ints all = std::exchange(offer_.gpus, {});
    for (int i = 0; i < length(all); ++i) {
      if (sizes[i] < terms_.least_memory_mib) continue;
      offer_.gpus.push_back(all[i]);
      request_.memories.push_back(sizes[i]);
    }
  }

  Terms terms_;
  ledger::Offer offer_;
  ledger::Entry request_;
  std::vector<IdSet> cpus_by_gpu_;
};

}  // namespace

Reservation::Reservation(const Terms& terms, const Strings& command, Options& options, Environment& env,
                         const launch::Say& say, KeptTurn turn)
    : ledger_directory_(options.ledger_directory) {
  const Inquiry inquiry(terms, options, env);
  ledger::Entry request = inquiry.request();
  std::tie(request.id, request.arrival, request.since) = std::tie(turn.id, turn.arrival, turn.since);
  request.process = terms.claimant.value_or(os::own_process());
  request.command_words = length(command);
  // A shell can outlive the reservation that it was started in.
  request.within = split(env.get(launch::kReservationVariable), ',');
  if (!request.within.empty()) {
    const ledger::Ledger ledger(options.ledger_directory);
    request.within = ledger::still_holding(ledger, request.within, request.cards);
    if (const auto outer = request.within.empty() ? std::nullopt : ledger.find(request.within.back());
        outer && outer->part)
      throw Error(sformat("this runs inside request {}, for a part of a GPU, which cannot be divided again",
                          outer->id),
                  "leave out " + terms.origin);
  }
  Terms granted = inquiry.terms();
  if (!request.within.empty()) forgo_lending(granted, "the GPUs are those of a reservation around this one");
  guard_.emplace(options.ledger_directory, granted, request, std::move(turn.file), inquiry.offer(), env, say);
  held_ = {};
  widen_ = std::bind_front(&Inquiry::narrow_to_all, inquiry);

  const std::string first = guard_->cards().empty() ? "" : guard_->cards().front();
  inquiry.narrow(guard_->cards(), guard_->cpus(), options);
  if (const std::int64_t memory = request.demand_on(first).memory_mib; memory > 0) memory_mib_ = memory;
  note_outside(env);
  request.within.push_back(guard_->id());
  env.set(launch::kReservationVariable, join(request.within, ","));
  launch::mark_within(env, guard_->id());
  // The gate of a reservation around this one stays, since that one may lend.
  if (guard_->gate() && (request.within.size() == 1 || !env.has(driver::kGateVariable)))
    env.set(driver::kGateVariable, guard_->gate()->address());
}

std::optional<double> Reservation::seconds_left() const {
  const auto request = ledger::Ledger(ledger_directory_).find(id());
  if (!request || !request->time_limit) return std::nullopt;
  return *request->time_limit - held_.seconds() + seconds_suspended();
}

bool Reservation::is_displaced() const {
  const auto request = ledger::Ledger(ledger_directory_).find(id());
  return request && request->displaced && !request->cancelled;
}

Options Reservation::widened(Options options) const {
  widen_(options);
  return options;
}

ledger::Recall Reservation::cards_wanted_back() const {
  const ledger::Entries all = ledger::Ledger(ledger_directory_).requests_with_files();
  const auto own = std::ranges::find(all, id(), &ledger::Entry::id);
  return own == all.end() || own->most == 0 ? ledger::Recall()
                                            : ledger::cards_to_give_back(*own, ledger::front_of(all));
}

Strings Reservation::take_more() {
  const ledger::Entries all = ledger::Ledger(ledger_directory_).requests_with_files();
  const auto own = std::ranges::find(all, id(), &ledger::Entry::id);
  if (own == all.end() || ledger::cards_to_gain(*own, all).empty()) return {};
  guard_->take_more();
  return cards();
}

void imagine_reservation(const Terms& terms, Options& options, const Environment& env) {
  Inquiry(terms, options, env).narrow_as_if_idle(options);
}

ledger::Entry request_for(const Terms& terms, const Options& options, const Environment& env) {
  return Inquiry(terms, options, env).request();
}

void leave_reservations(Environment& env, const RuntimeOptions& options) {
  const std::string noted = env.get(kOutsideVariable);
  const Environment outside =
      Environment::from_block(replaced(noted, {&kOutsideSeparator, 1}, {"\0", 1}) + '\0');
  const Strings seat = split(env.get("GPUSEAT_SEAT_GPUS") + "," + env.get("GPUSEAT_SEAT_UUIDS"), ',');
  for (const std::string& name : noted.empty() ? Strings() : words(kMasks)) {
    // A mask with none of the seat's GPUs is the user's own.
    const Strings mask = split(env.get(name), ',');
    if (mask.empty() || !common(mask, seat).empty()) env.apply({{name, outside.find(name)}});
  }
  // The daemon of any seat goes with that seat.
  const bool is_seats_daemon =
      env.get("CUDA_MPS_PIPE_DIRECTORY").starts_with(os::RuntimeDirectory(options.runtime_parent).path()) &&
      env.has("GPUSEAT_SEAT_INDEX");
  for (const std::string& name : noted.empty() && !is_seats_daemon ? Strings() : words(kMpsVariables))
    env.apply({{name, outside.find(name)}});
  if (const auto cpus = IdSet::from_list(noted.substr(0, noted.find(kOutsideSeparator)));
      cpus && !cpus->empty())
    static_cast<void>(os::set_affinity(*cpus));
  for (const char* name :
       {kOutsideVariable, launch::kReservationVariable, os::kWithinVariable, driver::kGateVariable})
    env.apply({{name, std::nullopt}});
}

Terms own_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                const Environment& env) {
  return read_terms(settings, tables, [&] {
    const Strings ids = split(env.get(launch::kReservationVariable), ',');
    return !ids.empty() &&
           !ledger::still_holding(ledger::Ledger(settings.text("reserve-dir")), ids, {}).empty();
  });
}

Terms batch_terms(const config::Settings& settings, const std::vector<config::TableEntry>& tables,
                  const Environment& env) {
  Terms terms = own_terms(settings, tables, env);
  forgo_lending(terms, "a batch gives its idle GPUs back by itself");
  if (!terms.count || !terms.is_default) return terms;
  terms.count = 1;
  terms.most = kMostGpus;
  terms.part.reset();
  return terms;
}

}  // namespace gpuseat::reserve
