#include "doctor/findings.h"
#include "monitor/snapshot.h"
#include "placement/shares.h"
#include "placement/sharing.h"

namespace gpuseat::doctor {
namespace {

using Occupants = std::vector<Occupant>;

constexpr int kMostNamed = 4;

std::string names(const Occupants& occupants) {
  Strings some;
  for (int i = 0; i < std::min(length(occupants), kMostNamed); ++i) some.push_back(occupants[i].name);
  return join(some, ", ") +
         (length(occupants) > kMostNamed ? sformat(" and {} more", length(occupants) - kMostNamed) : "");
}

class CrowdChecks {
 public:
  CrowdChecks(const Facts& facts, const Crowd& crowd, Findings& findings)
      : facts_(facts), node_(facts.here.node), crowd_(crowd), findings_(findings) {}

  void run() {
    for (const int gpu : facts_.gpus.allocation.positions()) {
      check_time_slicing(gpu);
      check_clients(gpu);
    }
    check_balance();
    check_nearness();
    check_cores();
    check_seats();
  }

 private:
  void warn(std::string id, std::string evidence, std::string remedy) {
    findings_.push_back({std::move(id), Severity::kWarning, std::move(evidence), std::move(remedy)});
  }

  [[nodiscard]] Occupants on(int gpu) const {
    return filtered(crowd_.occupants, [&](const Occupant& one) { return holds(one.gpus, gpu); });
  }

  [[nodiscard]] int clients_on(int gpu) const {
    return length(filtered(on(gpu), [](const Occupant& one) { return one.mps_client; }));
  }

  void check_time_slicing(int gpu) {
    const Occupants users = on(gpu);
    if (node_.gpus[gpu].vendor != Vendor::kNvidia || length(users) < 2 || clients_on(gpu) == length(users))
      return;
    warn("time-sliced",
         sformat("{} {}take turns on GPU {}", names(users), crowd_.planned ? "would " : "",
                 node_.gpus[gpu].label()),
         crowd_.planned ? "leave out --mps off, and have MPS's programs on PATH"
                        : sformat("start each with `gpuseat run --reserve 1/{}` or `gpuseat run --mps on`, "
                                  "so that their kernels run side by side",
                                  users.size()));
  }

  void check_clients(int gpu) {
    const Options& options = facts_.here.options;
    const auto connections = options.connections
                                 ? options.connections
                                 : facts_.here.around.env.number(placement::kConnectionsVariable);
    const int limit = placement::client_limit(node_.gpus[gpu], node_.cuda_version, connections);
    const int clients = clients_on(gpu);
    if (clients < limit + (crowd_.planned ? 1 : 0)) return;
    warn("too-many-clients",
         sformat("GPU {} {} {}, and MPS takes {}", node_.gpus[gpu].label(),
                 crowd_.planned ? "would have" : "has", counted(clients, "client"), limit),
         connections > 2 ? "run fewer processes, or lower --connections"
                         : "run fewer processes, or queue them with `gpuseat batch`");
  }

  /// Seats are spread evenly unless the user says otherwise.
  void check_balance() {
    if (crowd_.planned && facts_.here.options.map_gpu.empty()) return;
    const Ints gpus = facts_.gpus.allocation.positions();
    const Ints idle = filtered(gpus, [&](int gpu) { return on(gpu).empty(); });
    const auto fullest = std::max_element(
        gpus.begin(), gpus.end(), [&](int one, int other) { return on(one).size() < on(other).size(); });
    if (idle.empty() || on(*fullest).size() < 2) return;
    warn("crowded-gpu",
         sformat("GPU {} has {}, while GPU {} has none", node_.gpus[*fullest].label(), names(on(*fullest)),
                 node_.gpu_labels(idle)),
         crowd_.planned
             ? "name every GPU in --map-gpu, or leave it out"
             : "start each with `gpuseat run --gpus-per-rank 1 --cores near`, or all with one launcher in "
               "front of `gpuseat run`");
  }

  void check_nearness() {
    const Occupants far = filtered(crowd_.occupants, [&](const Occupant& one) {
      const auto is_far = [&](int gpu) {
        return monitor::place_of(one.cpus, node_.gpus[gpu]) == monitor::Nearness::kFar;
      };
      return !one.gpus.empty() && std::all_of(one.gpus.begin(), one.gpus.end(), is_far);
    });
    if (far.empty()) return;
    const Gpu& gpu = node_.gpus[far.front().gpus.front()];
    warn("far-cores",
         sformat("no core is near the GPU for {}: the first has CPUs {}, and GPU {} is beside CPUs {}",
                 names(far), far.front().cpus.list(), gpu.label(), gpu.at.near_cpus.list()),
         crowd_.planned ? "ask for cores beside the GPUs; `gpuseat plan --explain` has the reasons"
                        : "start each with `gpuseat run --gpus-per-rank 1 --cores near`");
  }

  void check_seats() {
    const Occupants gone =
        filtered(crowd_.occupants, [](const Occupant& one) { return !one.outside_seat.empty(); });
    if (gone.empty()) return;
    warn("left-seat",
         sformat("{} pinned threads outside the seat that gpuseat gave: the first to CPUs {}", names(gone),
                 gone.front().outside_seat.list()),
         "turn the program's own pinning off; for GROMACS, leave out -pin on");
  }

  /// Those that cannot leave a set of CPUs have to fit into it.
  void check_cores() {
    std::vector<IdSet> sets;
    for (const Occupant& occupant : crowd_.occupants) {
      if (!occupant.cpus.empty()) intern(sets, occupant.cpus);
    }
    bool shared = false;
    bool threaded = false;
    for (const IdSet& cpus : sets) {
      const Occupants inside = filtered(crowd_.occupants, [&](const Occupant& one) {
        return !one.cpus.empty() && cpus.includes(one.cpus);
      });
      const int cores = node_.cores_touching(cpus);
      std::int64_t threads = 0;
      for (const Occupant& occupant : inside) threads += std::max(occupant.threads.value_or(1), 1);
      if (cores > 0 && length(inside) > cores && !std::exchange(shared, true)) {
        warn("shared-cores",
             sformat("{} have {} between them (CPUs {})", names(inside), counted(cores, "core"), cpus.list()),
             "ask for a core for each process, and let one launcher or `gpuseat run -n N` start them all");
      }
      if (threads > length(inside) && threads > cpus.count() && !std::exchange(threaded, true)) {
        warn("too-many-threads",
             sformat("OMP_NUM_THREADS gives {} {} threads on {}", names(inside), threads,
                     counted(cpus.count(), "CPU")),
             "lower it, or unset it so that `gpuseat run` sets one thread a core");
      }
    }
  }

  const Facts& facts_;
  const Node& node_;
  const Crowd& crowd_;
  Findings& findings_;
};

}  // namespace

void check_crowd(const Facts& facts, const Crowd& crowd, Findings& findings) {
  CrowdChecks(facts, crowd, findings).run();
}

}  // namespace gpuseat::doctor
