#pragma once

#include "launch/situation.h"

namespace gpuseat::doctor {

/// A process on the job's GPUs: one that runs, or one that this launch would start.
struct Occupant {
  std::string name;  ///< "process 4711 (app)" or "rank 3"
  Ints gpus;         ///< positions in Node::gpus
  IdSet cpus;
  bool mps_client = false;
  std::optional<int> threads;  ///< what OMP_NUM_THREADS asks for
  IdSet outside_seat = {};     ///< CPUs that it has pinned itself to
};

/// The occupants that are there at one time.
struct Crowd {
  std::vector<Occupant> occupants;
  bool planned = false;
};

/// A share that a program would get, or has got.
struct ShareInUse {
  double percent = 0;  ///< 0 for what is no number
  std::string source;
  Ints gpus;
};

/// A CUDA library that a program would load, and its directory.
struct FoundLibraries {
  std::optional<std::pair<int, std::string>> runtime;  ///< with its major version
  std::string stub_driver;
  bool own_driver = false;  ///< a forward-compatibility package, which lets a newer runtime work
};

struct Facts {
  launch::Situation here;
  rank::JobGpus gpus;
  IdSet cpus;  ///< that the job may use
  std::optional<gpu::DriverFailure> driver_failure;
  FoundLibraries libraries;
  MpsFacts mps;
  Strings stale_directories;
  Ints lost_gpus;
  std::vector<ShareInUse> shares;
  std::vector<Crowd> crowds;
  std::string refusal;  ///< why `gpuseat run` would not start, if so

  /// Whether a file stands for the node, so that this machine's driver and programs say nothing of it.
  [[nodiscard]] bool described() const { return !here.options.topology.empty(); }
};

/// Starts nothing and changes nothing.
Facts gather_facts(const Options& options, const Environment& env);

/// The first level of OMP_NUM_THREADS.
std::optional<int> openmp_threads(const Environment& env);

}  // namespace gpuseat::doctor
