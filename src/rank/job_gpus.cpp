#include "rank/job_gpus.h"

#include <array>

#include "base/error.h"
#include "rank/gpu_mask.h"
#include "scheduler/backend.h"

namespace gpuseat::rank {
namespace {

Ints positions_of(const OwnedGpus& gpus) { return GpuAllocation{.gpus = gpus}.positions(); }

OwnedGpus among(const OwnedGpus& gpus, const OwnedGpus& others) {
  const Ints allowed = positions_of(others);
  return filtered(gpus, [&](const OwnedGpu& gpu) { return holds(allowed, gpu.at); });
}

bool within(const OwnedGpus& gpus, const OwnedGpus& others) {
  return among(gpus, others).size() == gpus.size();
}

bool can_open(const Gpu& gpu, const Surroundings& around) {
  return gpu.usable && (gpu.device_file.empty() || around.device(gpu.device_file) != DeviceAccess::kRefuses);
}

/// The vendor with the most discrete cards, else with the most integrated ones; NVIDIA on a tie.
Vendor choose_vendor(const Node& node, const Caller& caller) {
  if (caller.options.vendor != VendorChoice::kAuto)
    return static_cast<Vendor>(static_cast<int>(caller.options.vendor) - 1);
  const auto alike = [&](const Gpu& gpu) { return gpu.vendor == node.gpus.front().vendor; };
  if (!node.gpus.empty() && std::all_of(node.gpus.begin(), node.gpus.end(), alike))
    return node.gpus.front().vendor;
  Ints weights(3);
  for (const Gpu& gpu : node.gpus) {
    if (can_open(gpu, caller.around)) weights[static_cast<int>(gpu.vendor)] += gpu.integrated ? 1 : kMostGpus;
  }
  return static_cast<Vendor>(std::max_element(weights.begin(), weights.end()) - weights.begin());
}

/// Follows one rank's view of its GPUs through the cgroup, the mask and the scheduler.
class GpuFinder {
 public:
  GpuFinder(Node& node, const Caller& caller, Remarks& remarks)
      : node_(node),
        caller_(caller),
        env_(caller.around.env),
        remarks_(remarks),
        vendor_(choose_vendor(node, caller)) {
    const Ints all =
        filtered(first_numbers(length(node.gpus)), [&](int at) { return node.gpus[at].vendor == vendor_; });
    cards_ = numbered(node, all);
    open_ = numbered(node, filtered(all, [&](int at) { return can_open(node.gpus[at], caller.around); }));
    grant_ = backend().gpu_grant(
        env_, {caller.who.has(Launcher::kSchedulerTasks), caller.who.has(Launcher::kCopiesEnvironment)});
  }

  JobGpus find(const std::optional<std::string>& daemon_mask) {
    JobGpus found;
    mask_ = masks_in(env_);
    allow_for_unseen_fence();
    owned_ = mask_ ? mask_->gpus : open_;
    if (daemon_mask && vendor_ == Vendor::kNvidia) found.daemon_gpus = count_as_daemon_does(*daemon_mask);
    const Ints inherited = positions_of(owned_);
    keep_to_the_job();
    check_mask();
    GpuAllocation& result = found.allocation;
    result.as_inherited = positions_of(owned_) == inherited;
    drop_unfit();
    result.gpus = owned_;
    result.openable = length(open_);
    result.granted_count = granted_count_;
    result.is_uncounted = is_uncounted_;
    result.whole_nodes = advice().whole_nodes;
    result.promised_by = promise();
    if (owned_.empty()) {
      result.absence = absence();
    } else {
      note_handed(result);
      explain(result);
    }
    found.faults = faults_;
    return found;
  }

  [[nodiscard]] bool can_open_any() const { return !open_.empty(); }

 private:
  [[nodiscard]] bool fenced() const { return open_.size() < cards_.size(); }
  [[nodiscard]] bool scheduled() const { return caller_.job.scheduler != Scheduler::kNone; }
  [[nodiscard]] const scheduler::Backend& backend() const {
    return scheduler::backend(caller_.job.scheduler);
  }
  [[nodiscard]] scheduler::Remedies advice() const { return backend().advice(); }
  [[nodiscard]] bool mask_is_empty() const {
    return mask_ && mask_->gpus.empty() && mask_->bad_entry.empty();
  }
  [[nodiscard]] std::string shown_mask() const {
    return sformat("{}={}", mask_->variable, quoted(mask_->text));
  }
  [[nodiscard]] std::string labels(const OwnedGpus& gpus) const {
    return node_.gpu_labels(positions_of(gpus));
  }
  std::optional<MaskReading> masks_in(const Environment& env) {
    return read_masks(node_, open_, vendor_, env, scheduled());
  }

  /// The cards that a list in the host's numbers names.
  [[nodiscard]] std::optional<OwnedGpus> listed(std::string_view numbers) const {
    OwnedGpus gpus;
    for (const std::string& entry : split(numbers, ',')) {
      const OwnedGpus named = filtered(cards_, [&](const OwnedGpu& card) { return card.number == entry; });
      if (named.size() != 1) return std::nullopt;  // MIG, or a container that shows only some cards
      gpus.push_back(named.front());
    }
    return gpus.empty() ? std::nullopt : std::optional(gpus);
  }

  /// Whether the mask is the job script's, brought here by the launcher. A cgroup makes it count from 0.
  [[nodiscard]] bool mask_is_copy(bool behind_fence) const {
    if (!grant_ || !mask_ || grant_->first_nodes.empty()) return false;
    return mask_->text == grant_->first_nodes ||
           (behind_fence && mask_->text == join(first_numbers(length(split(grant_->first_nodes, ','))), ","));
  }

  /// Without device files to try, a mask that counts from 0 beside a list that does not is the sign of a
  /// cgroup.
  void allow_for_unseen_fence() {
    if (fenced() || !mask_ || !mask_->numeric || !grant_) return;
    const OwnedGpus granted = listed(grant_->all).value_or(OwnedGpus());
    if (granted.empty()) return;
    const auto opens = [&](const OwnedGpu& gpu) {
      return caller_.around.device(node_.gpus[gpu.at].device_file) == DeviceAccess::kOpens;
    };
    const auto counts_from_zero = [&](const OwnedGpu& gpu) { return to_int(gpu.number) < length(granted); };
    if (within(mask_->gpus, granted) || mask_is_copy(false) ||
        std::any_of(cards_.begin(), cards_.end(), opens) ||
        !std::all_of(mask_->gpus.begin(), mask_->gpus.end(), counts_from_zero)) {
      return;
    }
    open_ = numbered(node_, positions_of(granted));
    mask_ = masks_in(env_);
  }

  /// A mask that names other cards than the daemon's is written in the daemon's numbers, or is not for it.
  std::optional<Ints> count_as_daemon_does(const std::string& daemon_mask) {
    const OwnedGpus served = read_mask(node_, open_, "", daemon_mask).gpus;
    if (served.empty() || !mask_) {
      if (!served.empty()) owned_ = served;
      return positions_of(served);
    }
    if (mask_->numeric && !within(owned_, served)) {
      OwnedGpus counted_by_daemon;
      for (const std::string& entry : split(mask_->text, ',')) {
        const int number = to_int(entry).value_or(-1);
        if (number < 0 || number >= length(served)) return positions_of(served);
        counted_by_daemon.push_back(served[number]);
      }
      owned_ = counted_by_daemon;
    }
    return positions_of(served);
  }

  /// By the scheduler's own record, if it has one and every number in it is a card.
  std::optional<OwnedGpus> listed_by_scheduler() {
    const IdSet numbers = backend().listed_gpus(caller_.around);
    OwnedGpus gpus =
        filtered(cards_, [&](const OwnedGpu& card) { return numbers.has(to_int(card.number).value_or(-1)); });
    if (gpus.empty() || length(gpus) != numbers.count()) return std::nullopt;
    return gpus;
  }

  /// For a scheduler that gives only a mask, which the launcher may have overwritten.
  std::optional<OwnedGpus> granted_on_this_host() {
    if (!scheduled()) return std::nullopt;
    if (auto recorded = fenced() ? std::nullopt : listed_by_scheduler()) return recorded;
    if (caller_.who.launcher == nullptr) return std::nullopt;
    const Environment given = backend().host_variables(caller_.around);
    std::optional<MaskReading> reading =
        given.has(mask_variable(vendor_)) || vendor_ == Vendor::kAmd ? masks_in(given) : std::nullopt;
    if (!reading && caller_.who.has(Launcher::kCopiesEnvironment)) {
      const Ancestor* daemon = launcher_process(caller_.around, *caller_.who.launcher);
      if (daemon != nullptr && daemon->env && find_job(*daemon->env).name() == caller_.job.name()) {
        reading = masks_in(*daemon->env);
      }
    }
    if (!reading || !reading->bad_entry.empty()) return std::nullopt;
    return reading->gpus;
  }

  void replace_copied_mask(const OwnedGpus& gpus) {
    if (positions_of(gpus) != positions_of(owned_)) {
      remarks_.reasons.push_back(sformat("{} was copied from the job's first node; here the job has GPU {}",
                                         shown_mask(), labels(gpus)));
    }
    owned_ = gpus;
    mask_->bad_entry.clear();
  }

  /// The variables need not list the GPUs, as on other nodes under a copied mask.
  std::optional<OwnedGpus> granted_by(const scheduler::GpuGrant& grant) {
    if (auto all = listed(grant.all)) return all;
    const int count = grant.on_node.value_or(0);
    // Where no launcher has a hand in the mask or the count, a mask with more GPUs is the user's.
    const bool is_too_wide = mask_ ? caller_.who.launcher == nullptr && length(owned_) > count : true;
    if (count >= length(cards_) || !(mask_is_copy(false) || (is_too_wide && count > 0))) return std::nullopt;
    if (auto recorded = listed_by_scheduler()) return recorded;
    if (is_too_wide) granted_count_ = count;
    return std::nullopt;
  }

  /// For a scheduler that counts GPUs and names none. A card is then the job's only if no other job can have
  /// it.
  void keep_to_the_count() {
    const Options& options = caller_.options;
    const auto count = open_.empty() || options.gpus_per_rank == 0
                           ? std::nullopt
                           : backend().gpu_count(caller_.around, length(open_));
    if (!count) return;
    const bool is_told = !options.gpus.empty() || !options.map_gpu.empty();
    if (!count->granted) {
      if (is_told || open_.size() == 1) return;
      is_uncounted_ = backend().is_installed(caller_.around.env);
      if (is_uncounted_) return;
      remarks_.warnings.push_back(
          {"gpus-uncounted",
           sformat("the commands of {} are not here to say how many GPUs are the job's, so all are used",
                   advice().title),
           "if the job shares the node, name its own with --gpus"});
      return;
    }
    const int granted = *count->granted;
    if (granted >= length(open_) || (count->alone && (granted == 0 || is_told || mask_))) return;
    owned_ = open_;
    mask_.reset();
    if (count->alone || (granted == 0 && !is_told)) owned_.resize(granted);
    granted_count_ = granted;
    remarks_.reasons.push_back(sformat("{} granted {} here{}", advice().title, counted(granted, "GPU"),
                                       count->alone ? ", and the node to this job alone" : ""));
  }

  void keep_to_the_job() {
    if (mask_is_empty() || caller_.who.inside_seat) return;
    if (mask_ && !fenced() && backend().copied_the_mask(caller_.around)) return keep_to_the_count();
    // A cgroup outranks the scheduler's lists, whose numbers need not follow PCI order.
    const auto granted = grant_ ? (fenced() ? std::nullopt : granted_by(*grant_)) : granted_on_this_host();
    if (!mask_) {
      if (granted) owned_ = *granted;
      if (!granted && !grant_ && !fenced()) keep_to_the_count();
    } else if (grant_ && mask_is_copy(fenced())) {
      if (granted || fenced()) return replace_copied_mask(granted.value_or(open_));
      if (const auto some = listed(grant_->some)) doubt_copied_mask(*some);
    } else if (caller_.who.has(Launcher::kCopiesEnvironment) && scheduled() && (granted || fenced()) &&
               (!mask_->bad_entry.empty() || (granted && !grant_ && !within(owned_, *granted)))) {
      replace_copied_mask(granted.value_or(open_));
    } else if (granted && (mask_->numeric || length(owned_) > length(*granted)) &&
               !within(owned_, *granted)) {
      const OwnedGpus inside = among(owned_, *granted);
      owned_ = inside.empty() ? *granted : inside;
      remarks_.warnings.push_back(
          {"mask-outside-job",
           sformat("{} names a GPU that is not this job's, so GPU {} is used", shown_mask(), labels(owned_)),
           "leave the variable to the scheduler"});
    }
  }

  /// `some` are the first of this node's GPUs.
  void doubt_copied_mask(const OwnedGpus& some) {
    const bool begins_alike = !owned_.empty() && owned_.front().at == some.front().at && within(some, owned_);
    if (!begins_alike) return replace_copied_mask(some);
    remarks_.warnings.push_back(
        {"mask-copied",
         sformat("{} was copied from the first node, and {} confirms only GPU {} here", shown_mask(),
                 advice().title, labels(some)),
         std::string(advice().per_node)});
  }

  void check_mask() {
    if (!mask_ || caller_.options.gpus_per_rank == 0) return;
    if (!mask_->bad_entry.empty()) {
      const bool stacks = vendor_ == Vendor::kAmd && mask_->variable != mask_variable(vendor_) &&
                          env_.has(mask_variable(vendor_));
      const std::string cause =
          sformat("{}: {} names no GPU {}", shown_mask(), quoted(mask_->bad_entry),
                  stacks ? "of those that ROCR_VISIBLE_DEVICES leaves" : "that this process can open");
      const std::string remedy = stacks ? "set ROCR_VISIBLE_DEVICES alone"
                                        : "correct or unset it; `gpuseat plan` without it lists the GPUs";
      faults_.push_back({GpuFault::kBadMask, owned_.empty() ? cause : cause + " and ends the list", remedy});
    }
    const auto unlike = [&](const OwnedGpu& gpu) {
      const Gpu& first = node_.gpus[open_.front().at];
      return node_.gpus[gpu.at].device_id != first.device_id;
    };
    if (vendor_ == Vendor::kNvidia && mask_->numeric && owned_.size() < open_.size() &&
        env_.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID" && std::any_of(open_.begin(), open_.end(), unlike)) {
      faults_.push_back({GpuFault::kAmbiguousOrder,
                         shown_mask() + " is ambiguous among unlike cards, and is read in PCI order",
                         "export CUDA_DEVICE_ORDER=PCI_BUS_ID or use UUIDs"});
    }
    if (std::any_of(owned_.begin(), owned_.end(),
                    [&](const OwnedGpu& gpu) { return node_.gpus[gpu.at].index < 0; })) {
      remarks_.warnings.push_back(
          {"gpu-place-unknown",
           sformat("the topology does not say where the GPUs in {} are, so cores may be far",
                   mask_->variable),
           "use a file with UUIDs, or none"});
    }
  }

  void drop_unfit() {
    const OwnedGpus discrete =
        filtered(owned_, [&](const OwnedGpu& gpu) { return !node_.gpus[gpu.at].integrated; });
    if (!discrete.empty() && caller_.options.gpus.empty() && caller_.options.map_gpu.empty())
      owned_ = discrete;
    owned_ = filtered(owned_, [&](const OwnedGpu& owned) {
      const Gpu& gpu = node_.gpus[owned.at];
      if (gpu.mode != gpu::ComputeMode::kProhibited) return true;
      remarks_.warnings.push_back(
          {"gpu-prohibited", sformat("GPU {} is in compute mode 'prohibited' and is left out", gpu.label()),
           "ask the administrator"});
      return false;
    });
  }

  [[nodiscard]] std::string promise() const {
    if (!scheduled() || mask_is_empty()) return "";
    if (grant_ && !grant_->promised_by.empty()) return grant_->promised_by;
    return mask_ ? mask_->variable : "";
  }

  [[nodiscard]] std::string absence() const {
    if (node_.gpus.empty()) return "this node has no GPU";
    if (cards_.empty()) return sformat("this node has no {} GPU", vendor_name(vendor_));
    if (open_.empty()) return "this process may open no GPU of this node";
    if (granted_count_ == 0) return sformat("the job asked {} for no GPU", advice().title);
    return mask_ && mask_->gpus.empty() ? shown_mask() + " leaves no GPU" : "no GPU of this node can compute";
  }

  void note_handed(GpuAllocation& result) {
    const Identity& who = caller_.who;
    const int own = length(owned_);
    if (who.size == 1) return;
    if (who.has(Launcher::kResourceSets) && own < length(cards_)) result.handed_of = length(cards_);
    if (const auto handout = who.has(Launcher::kMayMaskTasks)
                                 ? backend().handout(caller_.around, who.size, own, length(cards_))
                                 : std::nullopt) {
      result.handed_of = handout->of_job;
      result.handed_apart = handout->apart;
      result.unhand_flags = advice().unhand;
      if (fenced() && length(open_) < handout->of_job) {
        faults_.push_back(
            {GpuFault::kFenced,
             sformat("{} fences each rank off from its neighbours' GPUs, which breaks CUDA IPC and "
                     "GPU-aware MPI",
                     advice().title),
             std::string(advice().unfence)});
      }
    }
    if (grant_ && own == grant_->for_daemon && !who.has(Launcher::kRanksPickGpu)) {
      remarks_.warnings.push_back(
          {"gpus-per-task",
           sformat("{} counts the launcher's daemon as one task, so {} have {} between them", advice().title,
                   counted(who.size, "rank"), counted(own, "GPU")),
           std::string(advice().per_node)});
    }
  }

  void explain(const GpuAllocation& result) {
    Strings limits;
    if (fenced()) limits.push_back(sformat("{} can be opened", open_.size()));
    if (mask_) limits.push_back(shown_mask());
    if (result.handed_of)
      limits.push_back(sformat("the scheduler handed this rank its part of the job's {}", *result.handed_of));
    remarks_.reasons.push_back(sformat(
        "the job has GPU {} of the node's {} from {}: {}", labels(owned_), cards_.size(),
        vendor_name(vendor_), limits.empty() ? "no mask or cgroup narrows them" : join(limits, "; ")));
  }

  Node& node_;
  const Caller& caller_;
  const Environment& env_;
  Remarks& remarks_;
  Vendor vendor_;
  OwnedGpus cards_;  ///< all of the vendor's
  OwnedGpus open_;   ///< those that this process may open, which are what masks count
  OwnedGpus owned_;
  std::optional<MaskReading> mask_;
  std::optional<scheduler::GpuGrant> grant_;
  std::optional<int> granted_count_;
  bool is_uncounted_ = false;
  std::vector<GpuFault> faults_;
};

}  // namespace

JobGpus examine_job_gpus(Node& node, const Caller& caller, const std::optional<std::string>& daemon_mask,
                         Remarks& remarks) {
  return GpuFinder(node, caller, remarks).find(daemon_mask);
}

JobGpus find_job_gpus(Node& node, const Caller& caller, const std::optional<std::string>& daemon_mask,
                      Remarks& remarks) {
  GpuFinder finder(node, caller, remarks);
  JobGpus found = finder.find(daemon_mask);
  for (const auto& [kind, cause, remedy] : found.faults) {
    // With no GPU to name, their absence is the thing to say.
    if (kind == GpuFault::kBadMask && !finder.can_open_any()) continue;
    if (kind == GpuFault::kBadMask && found.allocation.gpus.empty()) throw Error(cause, remedy);
    constexpr std::array kIds{"bad-mask", "ambiguous-order", "gpus-fenced"};
    remarks.warnings.push_back({kIds.at(kind), cause, remedy});
  }
  return found;
}

}  // namespace gpuseat::rank
