#pragma once

#include <functional>
#include <map>

#include "base/environment.h"
#include "monitor/meters.h"
#include "os/descriptor.h"

namespace gpuseat::monitor {

/// Where a process may run, seen from a GPU.
enum class Nearness { kUnknown, kNear, kMixed, kFar };

Nearness place_of(const IdSet& cpus, const Gpu& gpu);

/// The CPUs outside its seat that a process has pinned threads to. None if gpuseat did not seat it.
IdSet cpus_outside_seat(int pid);

struct ProcessView {
  gpu::Process on_gpu;
  std::string name;  ///< empty for a process that has ended, or that lives outside this container
  std::optional<int> rank;
  IdSet cpus;  ///< of all its threads
  Nearness place = Nearness::kUnknown;
  std::string user = {};
  std::string command = {};
  std::string job = {};  ///< a scheduler's number for it, or the id of its reservation
  std::optional<double> seconds = {};
  std::optional<double> cpu_percent = {};  ///< of one core, since the last look or else since it started
  bool unreserved = false;  ///< its user has no part of the GPU, from a scheduler or the ledger
};

/// A reservation that holds GPUs, or waits for them.
struct Claim {
  std::string id;
  std::string user;
  int pid = 0;
  std::string command;
  std::string amount;  ///< "2 GPUs" or "1/4 of a GPU"
  double gpus = 1;     ///< what it waits for, or what it holds of the one GPU at which it is listed
  double since = 0;
  std::optional<double> time_limit;
  std::string reason = {};  ///< why it waits, for the first in the queue
  bool background = false;
  bool lent = false;
  double lent_seconds = 0;  ///< in all
};
using Claims = std::vector<Claim>;

struct GpuView {
  Gpu gpu;
  gpu::Values values;
  std::optional<std::vector<ProcessView>> processes;
  std::string problem;
  Claims holders = {};
  Strings waiters = {};  ///< the ids of those for which it would do
  /// Set while it is reserved and does no work: for how long that has been seen.
  std::optional<double> idle_seconds = {};

  [[nodiscard]] bool has_unreserved_use() const {
    return processes && std::ranges::any_of(*processes, &ProcessView::unreserved);
  }
};

/// The names of the MPS clients on a GPU that have no share, if they are of more than one program.
Strings unlike_clients(const GpuView& view);

/// One node at one moment.
struct Snapshot {
  std::string host;
  double time = 0;
  std::vector<GpuView> gpus;
  std::string problem;              ///< why there are no GPUs, if there are none
  Claims waiters = {};              ///< in the order of their turns
  std::string ledger_problem = {};  ///< why holders and waiters are unknown, if they are
};

/// Where to learn who may use a GPU.
struct Reservations {
  std::string ledger_directory;
  /// Whether a process needs no reservation, as a desktop's does not.
  std::function<bool(const gpu::Process&)> is_tolerated;
};

/// Takes snapshots of some of this node's GPUs. Rates cover the time since the last one.
class GpuWatcher {
 public:
  GpuWatcher(const Node& node, const Ints& gpus, std::string absence,
             std::optional<Reservations> reservations = {});

  Snapshot look();

 private:
  struct CpuTime {
    double age = 0;
    double used = 0;
  };

  ProcessView describe(const gpu::Process& process, const Gpu& gpu, std::map<int, CpuTime>& cpu_times) const;
  void add_reservations(Snapshot& snapshot, const Reservations& reservations);

  Snapshot blank_;
  std::optional<Reservations> reservations_;
  Strings cards_;
  std::map<int, CpuTime> cpu_times_;  ///< by pid, at the last look
  std::map<int, os::Stopwatch> idle_clocks_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
};

}  // namespace gpuseat::monitor
