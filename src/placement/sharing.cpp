#include "placement/sharing.h"

#include "base/error.h"
#include "placement/seat_sync.h"
#include "placement/shares.h"
#include "rank/gpu_mask.h"

namespace gpuseat::placement {
namespace {

/// The sets of GPUs that one daemon must span, because some rank sees them together.
std::vector<Ints> spans(const Plan& plan, const Ints& ranks) {
  const Ints gpus = plan.allocation.gpus.positions();
  if (plan.visible != Visibility::kOwn) return {gpus};
  Ints leader(plan.node.gpus.size(), -1);
  for (const int rank : ranks) {
    const Ints& own = plan.seats[rank].gpus;
    for (const int gpu : own) {
      if (leader[gpu] < 0) leader[gpu] = gpu;
      const int joined = leader[gpu];
      const int first = leader[own.front()];
      if (joined != first) std::replace(leader.begin(), leader.end(), joined, first);
    }
  }
  Ints leaders;
  std::vector<Ints> found;
  for (const int gpu : gpus) {
    if (leader[gpu] < 0) continue;
    const int span = intern(leaders, leader[gpu]);
    found.resize(leaders.size());
    found[span].push_back(gpu);
  }
  return found;
}

class SharingPlanner {
 public:
  SharingPlanner(Plan& plan, const Environment& env)
      : plan_(plan),
        env_(env),
        options_(plan.options),
        ranks_(plan.known_ranks()),
        loads_(ranks_per_gpu(plan)) {}

  void decide() {
    const Ints gpus = plan_.allocation.gpus.positions();
    if (gpu(gpus.front()).vendor != Vendor::kNvidia) return refuse_mps_options(gpu(gpus.front()));
    check_shares(filtered(gpus, [&](int at) { return loads_[at] > 0; }));
    warn_of_stray_contexts(gpus);
    check_profile();
    const std::vector<Ints> all_spans =
        spans(plan_, plan_.allocation.gpus.handed_of ? ranks_ : first_numbers(length(plan_.seats)));
    if (options_.mps != MpsMode::kOff && plan_.mps.foreign) adopt_ = can_adopt(all_spans);
    if (adopt_) warn_of_unknown_daemon();
    for (const Ints& span : all_spans) decide_span(span);
    if (plan_.daemons.empty()) {
      const bool shared = *std::max_element(loads_.begin(), loads_.end()) > 1;
      plan_.remarks.reasons.emplace_back(shared ? "without MPS, ranks on one GPU take turns"
                                                : "no GPU is shared, so MPS is not needed");
    }
  }

 private:
  [[nodiscard]] const Gpu& gpu(int at) const { return plan_.node.gpus[at]; }
  [[nodiscard]] bool wants_limits() const {
    return options_.share.value_or(100) < 100 || options_.memory_limit_mib;
  }
  void warn(const Warning& warning) { intern(plan_.remarks.warnings, warning); }

  void refuse_mps_options(const Gpu& other) {
    if (options_.mps != MpsMode::kOn && !wants_limits()) return;
    throw Error(sformat("MPS, its shares and its memory limits are NVIDIA's, and these GPUs are {}'s",
                        vendor_name(other.vendor)),
                "leave out --mps on, --share and --mem-limit");
  }

  void check_share(const Ints& gpus, double percent, const std::string& source) {
    for (const int at : gpus) {
      if (!options_.share_unchecked) require_safe_share(gpu(at), percent, source);
    }
  }

  void check_shares(const Ints& gpus) {
    if (options_.share)
      return check_share(gpus, *options_.share, sformat("{} {}", options_.share_origin, *options_.share));
    const std::string inherited = env_.get(kShareVariable);
    if (inherited.empty() || options_.auto_share || options_.mps == MpsMode::kOff) return;
    const double percent = to_double(inherited).value_or(0);
    if (const auto objection = options_.share_unchecked
                                   ? std::nullopt
                                   : object_to_inherited_share(plan_.node, gpus, percent, env_))
      throw Error(objection->cause, objection->remedy);
  }

  void check_profile() {
    if (!options_.profile) return;
    if (const auto warning = profile_warning(plan_, options_.profile)) warn(*warning);
    const int most = *std::max_element(loads_.begin(), loads_.end());
    if (most == options_.profile->per_gpu) return;
    warn({"profile-other-count",
          sformat("the profile {} is for {} on each GPU, and this launch has {}",
                  quoted(options_.profile->name), counted(options_.profile->per_gpu, "rank"), most),
          "start as many, or leave the profile out"});
  }

  void warn_of_stray_contexts(const Ints& gpus) {
    const auto exclusive = [&](int at) { return gpu(at).mode == gpu::ComputeMode::kExclusive; };
    if (plan_.visible == Visibility::kOwn || plan_.seats.size() < 2 || gpus.size() < 2) return;
    if (std::none_of(gpus.begin(), gpus.end(), exclusive)) return;
    warn({"exclusive-all-visible",
          "the GPUs are in exclusive mode and every rank sees them all, so one stray context locks a "
          "neighbour out",
          "use --visible own if the program allows it"});
  }

  /// Its clients can use only the GPUs that it was started on, whatever their own mask says.
  void warn_of_unknown_daemon() {
    const ForeignDaemon& foreign = *plan_.mps.foreign;
    if (foreign.mask || foreign.serves_all || !options_.gpus.empty() || length(plan_.job_gpus) < 2) return;
    warn({"mps-gpus-unknown",
          sformat(
              "the MPS daemon at {} does not say which GPUs it serves, and a rank on another would find none",
              quoted(foreign.directory)),
          "name its GPUs with --gpus, or pass --mps off"});
  }

  bool can_adopt(const std::vector<Ints>& all_spans) {
    const ForeignDaemon& foreign = *plan_.mps.foreign;
    for (const Ints& span : all_spans) {
      const Ints unserved = filtered(span, [&](int at) { return foreign.gpus && !holds(*foreign.gpus, at); });
      if (unserved.empty()) continue;
      warn({"mps-other-gpus",
            sformat("the MPS daemon at {} does not serve GPU {} and is not used", quoted(foreign.directory),
                    plan_.node.gpu_labels(unserved)),
            "stop it, or start it on these GPUs"});
      return false;
    }
    return true;
  }

  /// A daemon numbers its GPUs from 0, so a client cannot take a mask in the node's numbers.
  [[nodiscard]] bool users_mask_fits(const Ints& span) const {
    const std::string variable = rank::mask_variable(Vendor::kNvidia);
    for (const AddedVariable& added : options_.added_variables) {
      if (added.name == variable && (added.overrides || !env_.has(variable))) return added.value == "{uuids}";
    }
    if (adopt_ || !holds(options_.kept_variables, variable) || !env_.has(variable)) return true;
    return std::ranges::all_of(span, [&](int at) {
      const OwnedGpu& owned = plan_.owned(at);
      return !owned.name.empty() || to_int(owned.number) == position(own_daemon(span).gpus, at);
    });
  }

  /// Why MPS cannot serve these GPUs, with the remedy; nothing if it can.
  [[nodiscard]] std::optional<std::pair<std::string, std::string>> obstacle(const Ints& span) const {
    if (options_.mps == MpsMode::kOff)
      return {{"--mps off is given", "leave it out, or run one rank on each GPU"}};
    if (!users_mask_fits(span)) {
      return {{"MPS numbers GPUs in its own way, which your CUDA_VISIBLE_DEVICES does not follow",
               "take it out of --env, --keep-env and the settings files"}};
    }
    const auto connections = options_.connections ? options_.connections : env_.number(kConnectionsVariable);
    for (const int at : span) {
      const int limit = client_limit(gpu(at), plan_.node.cuda_version, connections);
      if (loads_[at] <= limit) continue;
      return {{sformat("{} ranks on a GPU are more than the {} clients that MPS takes", loads_[at], limit),
               connections > 2 ? "run fewer ranks, or lower --connections" : "run fewer ranks"}};
    }
    if (plan_.mps.control_program || running_daemon(span)) return std::nullopt;
    return {{"MPS is missing: nvidia-cuda-mps-control is not on PATH",
             "add the driver's programs to PATH, or pass --mps off"}};
  }

  /// Whether the library will hold a part to its memory. The tasks of a batch may be containers.
  [[nodiscard]] bool library_limits_part() const {
    return !options_.command.empty() && sync_obstacle(plan_, plan_.allocation.program, env_).empty();
  }

  /// A fraction's server is there for the launches of the same program that come later.
  [[nodiscard]] bool part_wants_mps(const Gpu& card) const {
    return options_.part && (options_.part->is_fraction || card.mode == gpu::ComputeMode::kExclusive ||
                             !library_limits_part());
  }

  void decide_span(const Ints& span) {
    const Ints shared = filtered(span, [&](int at) { return loads_[at] > 1; });
    const Ints exclusive =
        filtered(shared, [&](int at) { return gpu(at).mode == gpu::ComputeMode::kExclusive; });
    const bool running = running_daemon(span).has_value();
    if (!running && span.size() > 1 && running_daemon({span.front()})) {
      warn({"mps-held-apart",
            "the daemons of `gpuseat mps start` serve one GPU each, so a rank that sees several cannot use "
            "them",
            "pass --gpus-per-rank 1 here, or --visible all to `gpuseat mps start`"});
    }
    if (shared.empty() && options_.mps != MpsMode::kOn && !running && !wants_limits() &&
        !part_wants_mps(gpu(span.front())))
      return;
    const auto blocked = obstacle(span);
    if (!blocked) return attach(span, options_.mps == MpsMode::kOn || !exclusive.empty());
    const auto& [cause, remedy] = *blocked;
    if (!exclusive.empty()) {
      throw Error(sformat("GPU {} is in exclusive compute mode, where only MPS lets ranks share it, but {}",
                          plan_.node.gpu_labels(exclusive), cause),
                  remedy);
    }
    if (options_.mps == MpsMode::kOn) throw Error("--mps on cannot be met: " + cause, remedy);
    if (options_.mps == MpsMode::kOff) return;
    warn({"mps-unavailable",
          sformat("{}, so {}{}", cause,
                  options_.part ? "the parts of this GPU take turns on it" : "ranks time-slice their GPU",
                  wants_limits() || (options_.part && !library_limits_part())
                      ? " with no share or memory limit"
                      : ""),
          remedy});
  }

  /// Without UUIDs a client can only name its GPU by number, so the daemon must count as the job does.
  [[nodiscard]] Daemon own_daemon(const Ints& span) const {
    return {gpu(span.front()).uuid.empty() ? GpuAllocation{plan_.job_gpus}.positions() : span, span};
  }

  /// The daemon that is already there for these GPUs: the site's, the user's, or that of `gpuseat mps start`.
  [[nodiscard]] std::optional<Daemon> running_daemon(const Ints& span) const {
    if (options_.mps == MpsMode::kOff) return std::nullopt;
    if (adopt_)
      return Daemon{plan_.mps.foreign->gpus.value_or(Ints()), {}, plan_.mps.foreign->directory, true, true};
    if (plan_.mps.held.empty()) return std::nullopt;
    for (Daemon daemon : {own_daemon(span), own_daemon(plan_.allocation.gpus.positions())}) {
      daemon.running = holds(plan_.mps.held, plan_.key(daemon));
      if (daemon.running) return daemon;
    }
    return std::nullopt;
  }

  int add_daemon(const Ints& span, bool required) {
    Daemon daemon = running_daemon(span).value_or(own_daemon(span));
    daemon.required = required;
    if (!plan_.daemons.empty() && plan_.daemons.back().serves == daemon.serves)
      return length(plan_.daemons) - 1;
    plan_.remarks.reasons.push_back(
        daemon.foreign ? "the ranks attach to the MPS daemon that is running at " + daemon.directory
                       : sformat("{} serves GPU {}",
                                 daemon.running ? "the daemon of `gpuseat mps start`" : "an MPS daemon",
                                 plan_.node.gpu_labels(daemon.serves)));
    plan_.daemons.push_back(daemon);
    return length(plan_.daemons) - 1;
  }

  /// A client can only lower its daemon's share, so the lower of the two is the one that must be safe.
  void check_daemons_share(const Ints& span, std::optional<int> share) {
    const double ceiling = adopt_ ? plan_.mps.foreign->default_share.value_or(100) : 100;
    const double own = share ? *share : to_double(env_.get(kShareVariable)).value_or(100);
    if (ceiling >= std::min(own, 100.0)) return;
    check_share(span, ceiling,
                sformat("the share of {} that the MPS daemon at {} imposes", ceiling,
                        quoted(plan_.mps.foreign->directory)));
  }

  void attach(const Ints& span, bool required) {
    const int daemon = add_daemon(span, required);
    std::vector<std::optional<int>> shares(plan_.node.gpus.size(), options_.share);
    for (const int at : span) {
      if (options_.auto_share) shares[at] = automatic_share(gpu(at), std::max(loads_[at], 1));
      check_daemons_share({at}, shares[at]);
    }
    for (const int rank : ranks_) {
      Seat& seat = plan_.seats[rank];
      if (seat.gpus.empty() || !holds(span, seat.gpus.front())) continue;
      seat.daemon = daemon;
      seat.share = shares[seat.gpus.front()];
      // One share applies to all of a client's GPUs.
      const auto fits = [&](int at) { return share_is_safe(gpu(at), seat.share.value_or(100)); };
      if (options_.auto_share && (span.size() > 1 && !std::all_of(span.begin(), span.end(), fits)))
        seat.share = 100;
    }
  }

  Plan& plan_;
  const Environment& env_;
  const Options& options_;
  Ints ranks_;
  Ints loads_;
  bool adopt_ = false;
};

}  // namespace

Ints ranks_per_gpu(const Plan& plan) {
  const GpuAllocation& gpus = plan.allocation.gpus;
  const int weight =
      gpus.handed_of ? divide_up(plan.allocation.ranks * length(gpus.gpus), *gpus.handed_of) : 1;
  Ints loads(plan.node.gpus.size());
  for (int rank = 0; rank < length(plan.seats); ++rank) {
    if (gpus.handed_of && rank != plan.allocation.own_rank.value_or(0)) continue;
    for (const int gpu : plan.seats[rank].gpus) loads[gpu] += weight;
  }
  return loads;
}

void plan_sharing(Plan& plan, const Environment& env) {
  if (!plan.allocation.gpus.gpus.empty()) SharingPlanner(plan, env).decide();
}

void do_without(Seating& seating, int daemon) {
  for (Seat& seat : seating.seats) {
    if (seat.daemon != daemon) continue;
    seat.daemon = -1;
    seat.share.reset();
  }
}

}  // namespace gpuseat::placement
