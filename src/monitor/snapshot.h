#pragma once

#include "base/environment.h"
#include "monitor/meters.h"

namespace gpuseat::monitor {

/// Where a process may run, seen from a GPU.
enum class Place { kUnknown, kNear, kMixed, kFar };

Place place_of(const IdSet& cpus, const Gpu& gpu);

/// The CPUs outside its seat that a process has pinned threads to. None if gpuseat did not seat it.
IdSet cpus_outside_seat(int pid);

struct ProcessView {
  gpu::Process on_gpu;
  std::string name;  ///< empty for a process that has ended, or that lives outside this container
  std::optional<int> rank;
  IdSet cpus;  ///< of all its threads
  Place place = Place::kUnknown;
};

struct GpuView {
  Gpu gpu;
  gpu::Values values;
  std::optional<std::vector<ProcessView>> processes;
  std::string problem;
};

/// The names of the MPS clients on a GPU that have no share, if they are of more than one program.
Strings unlike_clients(const GpuView& view);

/// One node at one moment.
struct Snapshot {
  std::string host;
  double time = 0;
  std::vector<GpuView> gpus;
  std::string problem;  ///< why there are no GPUs, if there are none
};

/// Takes snapshots of some of this node's GPUs. Rates cover the time since the last one.
class Watcher {
 public:
  Watcher(const Node& node, const Ints& gpus, std::string absence);

  Snapshot look();

 private:
  Snapshot blank_;
  std::vector<std::unique_ptr<gpu::Meter>> meters_;
};

}  // namespace gpuseat::monitor
