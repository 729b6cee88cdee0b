#include "doctor/findings.h"
#include "mps/control.h"
#include "placement/nic_choice.h"
#include "placement/shares.h"
#include "scheduler/backend.h"

namespace gpuseat::doctor {
namespace {

using enum Severity;

class SetupChecks {
 public:
  SetupChecks(const Facts& facts, Findings& findings)
      : facts_(facts),
        node_(facts.here.node),
        env_(facts.here.around.env),
        gpus_(facts.gpus.allocation.positions()),
        findings_(findings) {}

  void run() {
    check_gpus();
    check_driver();
    check_libraries();
    check_compute_modes();
    check_shares();
    check_mps();
    check_cores();
    check_network();
    for (const Warning& warning : node_.warnings) {
      if (warning.id != "driver-silent") add("node-data", kWarning, warning.cause, warning.remedy);
    }
  }

 private:
  void add(std::string id, Severity severity, std::string evidence, std::string remedy) {
    findings_.push_back({std::move(id), severity, std::move(evidence), std::move(remedy)});
  }

  [[nodiscard]] Ints where(const std::function<bool(const Gpu&)>& chosen) const {
    return filtered(gpus_, [&](int at) { return chosen(node_.gpus[at]); });
  }

  [[nodiscard]] bool has_nvidia() const {
    return !where([](const Gpu& gpu) { return gpu.vendor == Vendor::kNvidia; }).empty();
  }

  /// What this machine lacks is no fault of a node that a file describes.
  [[nodiscard]] Severity if_live(Severity severity) const { return facts_.described() ? kNote : severity; }

  void check_gpus() {
    bool bad_mask = false;
    for (const auto& [kind, cause, remedy] : facts_.gpus.faults) {
      bad_mask = bad_mask || kind == rank::GpuFault::kBadMask;
      add(std::array{"bad-gpu-mask", "ambiguous-order", "ipc-fenced"}.at(kind),
          kind == rank::GpuFault::kBadMask ? kError : kWarning, cause, remedy);
    }
    if (!gpus_.empty() || (bad_mask && !node_.gpus.empty())) return;
    const std::string& absence = facts_.gpus.allocation.absence;
    add("no-gpu", kWarning, absence,
        contains(absence, "=") ? "unset the variable, or ask the scheduler for a GPU"
                               : "run this on a GPU node, or describe one with --topology FILE");
  }

  void check_driver() {
    if (!facts_.lost_gpus.empty()) {
      const std::string lost = node_.gpu_labels(facts_.lost_gpus);
      add("gpu-lost", kError, sformat("the driver has lost GPU {}, which may have fallen off the bus", lost),
          sformat("tell the administrator, and until it is back pass --exclude-gpus {}", lost));
    }
    const bool has_card = std::any_of(node_.gpus.begin(), node_.gpus.end(),
                                      [](const Gpu& gpu) { return gpu.vendor == Vendor::kNvidia; });
    if (!facts_.driver_failure) return;
    if (facts_.driver_failure->versions_differ) {
      add("driver-mismatch", if_live(kError), facts_.driver_failure->cause,
          "the driver was updated while it was loaded: ask the administrator to reload it or reboot");
    } else if (has_card) {
      add("no-driver", if_live(kError), facts_.driver_failure->cause,
          facts_.described() ? "run this on the node itself to check its driver and processes too"
                             : "ask the administrator; in a container, start it with its GPU option");
    }
  }

  void check_libraries() {
    const auto& [runtime, stub, own_driver] = facts_.libraries;
    if (!stub.empty()) {
      add("driver-mismatch", kError,
          sformat("LD_LIBRARY_PATH leads to the toolkit's stub of the driver, in {}", quoted(stub)),
          "take that directory out; it serves only for linking");
    }
    const int supported = node_.cuda_version / 1000;
    if (!runtime || own_driver || supported == 0 || runtime->first <= supported) return;
    add("driver-mismatch", kWarning,
        sformat("{} has the runtime of CUDA {}, and driver {} serves up to CUDA {}.{}",
                quoted(runtime->second), runtime->first, node_.driver_version, supported,
                node_.cuda_version % 1000 / 10),
        sformat("load a CUDA {} toolkit, or NVIDIA's forward-compatibility package", supported));
  }

  void check_compute_modes() {
    const Ints prohibited = filtered(first_numbers(length(node_.gpus)), [&](int at) {
      return node_.gpus[at].mode == gpu::ComputeMode::kProhibited;
    });
    if (!prohibited.empty()) {
      add("prohibited-mode", kWarning,
          sformat("GPU {} is in compute mode 'prohibited'", node_.gpu_labels(prohibited)),
          "ask the administrator");
    }
    const Ints exclusive = where([](const Gpu& gpu) { return gpu.mode == gpu::ComputeMode::kExclusive; });
    if (exclusive.empty()) return;
    const bool without_mps = facts_.here.options.mps == MpsMode::kOff ||
                             !(facts_.mps.control_program || facts_.mps.foreign || facts_.described());
    add("exclusive-mode",
        contains(facts_.refusal, "exclusive compute mode") ? kError : (without_mps ? kWarning : kNote),
        sformat("GPU {} is in exclusive compute mode, where a second process fails unless both use MPS{}",
                node_.gpu_labels(exclusive), without_mps ? ", and MPS is off or missing" : ""),
        "run one process on each GPU, or share through `gpuseat run`, which starts MPS");
  }

  void check_shares() {
    Strings said;
    for (const auto& [percent, source, gpus] : facts_.shares) {
      // With no card to go by, the share is judged as for one that cannot be identified.
      std::vector<Gpu> cards(gpus.empty() ? 1 : 0, Gpu{.index = 0});
      for (const int at : gpus) cards.push_back(node_.gpus[at]);
      for (const Gpu& card : cards) {
        const auto objection =
            card.vendor == Vendor::kNvidia ? placement::object_to_share(card, percent, source) : std::nullopt;
        if (!objection || holds(said, source)) continue;
        said.push_back(source);
        if (gpus.empty() && percent >= 1 && percent <= 100) {
          add("unsafe-share", kNote,
              source + " cannot be checked without a GPU, and on Hopper most shares give wrong results",
              "run this on the GPU node, or with --topology FILE");
        } else {
          add("unsafe-share", kError, objection->cause, objection->remedy);
        }
      }
    }
  }

  void check_mps() {
    const std::string named = env_.get(mps::kPipeVariable);
    if (!named.empty() && named != "/dev/null" && !facts_.mps.foreign) {
      add("mps-unreachable", kWarning,
          sformat("no MPS daemon that you may use answers at {}={}, so programs run without MPS and do not "
                  "say so",
                  mps::kPipeVariable, quoted(named)),
          "unset the variable and let `gpuseat run` start MPS");
    }
    if (has_nvidia() && !facts_.mps.control_program && !facts_.mps.foreign) {
      add("mps-missing", facts_.here.options.mps == MpsMode::kOff ? kNote : if_live(kWarning),
          sformat("{} is not on PATH, so processes on one GPU can only take turns", mps::kControlProgram),
          "add the driver's programs to PATH, or have its compute utilities installed");
    }
    if (!facts_.stale_directories.empty()) {
      add("mps-stale", kWarning,
          sformat("a gpuseat that was killed left {}", join(facts_.stale_directories, ", ")),
          "run `gpuseat mps stop`, which clears it away");
    }
  }

  void check_network() {
    const std::string chosen = env_.get("UCX_NET_DEVICES");
    const auto is_chosen = [&](const Nic& nic) {
      return std::ranges::any_of(split(chosen, ','), [&](const std::string& entry) {
        return entry.substr(0, entry.find(':')) == nic.name;
      });
    };
    const auto far_from_all = [&](const std::vector<Nic>& nics) {
      return where([&](const Gpu& gpu) {
        return !nics.empty() &&
               std::ranges::all_of(nics, [&](const Nic& nic) { return placement::is_far(nic, gpu); });
      });
    };
    const Ints without = far_from_all(node_.nics);
    const Ints misled =
        filtered(far_from_all(filtered(node_.nics, is_chosen)), [&](int at) { return !holds(without, at); });
    if (!misled.empty()) {
      add("far-nic", kWarning,
          sformat("UCX_NET_DEVICES={} names only network cards that are far from GPU {}, though a near one "
                  "is there",
                  quoted(chosen), node_.gpu_labels(misled)),
          "unset it, and pass --nic auto to keep each rank to its nearest card");
    } else if (!without.empty()) {
      add("far-nic", kNote, sformat("no network card is near GPU {}", node_.gpu_labels(without)),
          "for a job that sends much between nodes and needs only some GPUs, take the others");
    }
  }

  /// What holds for any program that is started here. Planned seats are judged one by one.
  void check_cores() {
    const IdSet& cpus = facts_.cpus;
    if (cpus.empty() || (!facts_.crowds.empty() && facts_.crowds.back().planned)) return;
    const Ints far = where([&](const Gpu& gpu) {
      return gpu.index >= 0 && !gpu.at.near_cpus.empty() && !gpu.at.near_cpus.intersects(cpus);
    });
    if (!far.empty()) {
      add("far-cores", kWarning,
          sformat("none of the job's CPUs ({}) is near GPU {}, which is beside CPUs {}", cpus.list(),
                  node_.gpu_labels(far), node_.gpus[far.front()].at.near_cpus.list()),
          sformat("{}, or widen the affinity",
                  scheduler::backend(facts_.here.job.scheduler).advice().near_cores));
    }
    if (const int threads = openmp_threads(env_).value_or(0); threads > cpus.count()) {
      add("too-many-threads", kWarning,
          sformat("OMP_NUM_THREADS={} is more threads than the job's {}", threads,
                  counted(cpus.count(), "CPU")),
          "lower it, or unset it so that `gpuseat run` sets one thread a core");
    }
  }

  const Facts& facts_;
  const Node& node_;
  const Environment& env_;
  Ints gpus_;
  Findings& findings_;
};

}  // namespace

void check_setup(const Facts& facts, Findings& findings) { SetupChecks(facts, findings).run(); }

}  // namespace gpuseat::doctor
