#pragma once

#include "monitor/recording.h"
#include "monitor/task_lanes.h"

namespace gpuseat::monitor {

/// Means over time, of the values that are known.
class Means {
 public:
  void add(const gpu::Values& values, double seconds);
  void add(const Means& other);
  [[nodiscard]] std::optional<double> operator[](std::size_t metric) const;
  /// SM activity, or plain utilisation where that is all there is.
  [[nodiscard]] std::optional<double> load() const;

 private:
  std::array<double, gpu::kMetricCount> sums_{};
  std::array<double, gpu::kMetricCount> seconds_{};
};

/// One GPU through a run. Times count from the run's start.
struct Track {
  std::string host;
  Gpu gpu;
  Means whole;
  Means working;  ///< from its first work to its last
  std::optional<double> first_work;
  double last_work = 0;
  double sliced_seconds = 0;  ///< of work, in which processes took turns
  int most_processes = 0;
  int most_turn_takers = 0;
  std::optional<double> most_memory_mib;
  std::vector<Means> timeline;  ///< equal parts of the run
  Strings programs;
  Strings problems;
  Strings escapes;  ///< programs that pinned themselves outside their seats
  Strings rivals;   ///< unlike programs that ran under MPS together, without shares

  /// "GPU 2", or "GPU 2 of node7" if `with_host`.
  [[nodiscard]] std::string name(bool with_host) const;
};

struct NodeSummary {
  std::string host;
  Node node;
  std::vector<RankedSeat> seats;
  Ints tracks;  ///< positions in Summary::tracks
};

/// What the recordings of one run say, in a size that does not grow with its duration.
struct Summary {
  std::string name;  ///< as the user wrote it
  int run = 1;       ///< 0 for all
  int runs = 1;
  Heading heading;  ///< the earliest
  double seconds = 0;
  std::vector<NodeSummary> nodes;
  std::vector<Track> tracks;
  TaskLanes tasks;
  Strings notes;

  [[nodiscard]] int used_gpus() const;
  [[nodiscard]] int seats() const;
  /// Of the GPUs that did any work, while they did.
  [[nodiscard]] Means working() const;
  /// Of all GPUs, over the whole run.
  [[nodiscard]] Means whole() const;
  [[nodiscard]] std::vector<Means> timeline(const Ints& of_tracks) const;
  /// Before any GPU worked, and after all had finished.
  [[nodiscard]] std::optional<double> idle_at_start() const;
  [[nodiscard]] std::optional<double> idle_at_end() const;
};

inline constexpr int kAllRuns = 0;

/// `path` is a directory of recordings, or one of them. Those of one launch, or that overlap in time, are one
/// run. Without `run` it is the latest.
Summary summarise(const std::string& path, std::optional<int> run);

}  // namespace gpuseat::monitor
