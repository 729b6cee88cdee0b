#include "reserve/reservation.h"

#include "launch/launch.h"
#include "ledger/turns.h"

namespace gpuseat::reserve {
namespace {

/// Not the UUID, which a topology file may lack for one user and the driver give to another.
std::string card_name(const Node& node, int at) {
  const Gpu& gpu = node.gpus[at];
  if (gpu.at.pci.empty()) return gpu.uuid;
  const auto alike = [&](const Gpu& other) { return other.at.pci == gpu.at.pci && other.part == gpu.part; };
  const auto partition = std::count_if(node.gpus.begin(), node.gpus.begin() + at, alike);
  return gpu.at.pci + (gpu.part.empty() ? "" : "/" + gpu.part) +
         (partition == 0 ? "" : sformat("#{}", partition));
}

/// The GPUs that may be asked for, and the cores that come with each.
class Offer {
 public:
  Offer(int count, const Options& options, const Environment& env) {
    if (!options.map_gpu.empty() || options.visible == Visibility::kKeep || options.gpus_per_rank == 0) {
      throw Error(
          "--reserve chooses the GPUs, so it cannot go with --map-gpu, --visible keep or --gpus-per-rank 0",
          "leave that out, or narrow the choice with --gpus");
    }
    // A card has the same cores whatever else a request narrows, so that holders' cores do not overlap.
    Options whole{{.local_rank = options.local_rank, .local_size = options.local_size},
                  {.vendor = options.vendor, .gpus_per_rank = 1, .gpus_asked_by = "--reserve"},
                  {.keep_cpus = options.keep_cpus, .cpus = options.cpus},
                  {.mps = MpsMode::kOff},
                  options};
    const launch::Launch launch = launch::prepare(whole, env, launch::Purpose::kWholeNode);
    if (launch.plan.allocation.own_rank)
      throw Error("each rank would reserve GPUs of its own",
                  "reserve around the launcher: `gpuseat run --reserve K -- mpirun ...`");
    plan_ = launch.plan;
    whole.gpus = options.gpus;
    whole.exclude_gpus = options.exclude_gpus;
    gpus_ = launch::reseat(launch, 1, whole).plan.allocation.gpus.positions();
    if (count > length(gpus_)) {
      throw Error(sformat("--reserve {} is more than the {} that can be had here", count,
                          counted(gpus_.size(), "GPU")),
                  sformat("ask for {} or fewer", gpus_.size()));
    }
    // What would be refused after the wait is refused before it.
    Options trial = options;
    narrow(close_together(node(), gpus_, count), trial);
    launch::reseat(launch::prepare(trial, env, launch::Purpose::kWholeNode), options.ranks.value_or(1),
                   trial);
  }

  [[nodiscard]] const Node& node() const { return plan_.node; }
  [[nodiscard]] const Ints& gpus() const { return gpus_; }

  void narrow(const Ints& granted, Options& options) const {
    IdSet cpus;
    options.gpus.clear();
    options.exclude_gpus.clear();
    for (const int at : granted) {
      const Gpu& gpu = node().gpus[at];
      options.gpus.push_back(gpu.uuid.empty() ? std::to_string(gpu.index) : gpu.uuid);
      for (const Seat& seat : plan_.seats) {
        if (holds(seat.gpus, at)) cpus |= seat.cpus;
      }
    }
    if (!options.keep_cpus && !cpus.empty()) options.cpus = cpus;
    if (!options.visible) options.visible = Visibility::kOwn;
  }

 private:
  Plan plan_;
  Ints gpus_;
};

}  // namespace

void reserve_gpus(const Terms& terms, const Strings& command, Options& options, Environment& env,
                  const Say& say) {
  const Offer offer(terms.count.value_or(1), options, env);
  Request request{.process = os::own_process(),
                  .priority = terms.priority,
                  .count = terms.count.value_or(1),
                  .within = split(env.get(launch::kReservationVariable), ','),
                  .time_limit = terms.time_limit_seconds,
                  .command = shell_line(command)};
  for (const int at : offer.gpus()) {
    request.cards.push_back(card_name(offer.node(), at));
    request.labels.push_back(offer.node().gpus[at].label());
  }
  const Grant grant =
      guard_reservation(terms, request, {offer.node(), offer.gpus(), terms.patience_seconds}, env, say);
  offer.narrow(grant.gpus, options);
  request.within.push_back(grant.id);
  env.set(launch::kReservationVariable, join(request.within, ","));
}

void imagine_reservation(int count, Options& options, const Environment& env) {
  const Offer offer(count, options, env);
  offer.narrow(close_together(offer.node(), offer.gpus(), count), options);
}

}  // namespace gpuseat::reserve
