#pragma once

#include "engine/seat_pool.h"

namespace gpuseat::measure {

struct BenchOptions {
  Options options;
  Environment env;
  std::string probe_directory;
  double seconds = 0.3;  ///< for each measurement
  std::function<void(std::string_view kind, const std::string& text)> say;
};

/// The job's NVIDIA GPUs and its cores, for one measurement after another.
class Bench {
 public:
  explicit Bench(const BenchOptions& request);
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;
  /// Returns once its daemons have gone.
  ~Bench() { pool_.leave_daemons(true); }

  [[nodiscard]] const Node& node() const { return pool_.plan().node; }
  [[nodiscard]] const Ints& gpus() const { return gpus_; }
  [[nodiscard]] int cores() const { return pool_.cores(); }
  [[nodiscard]] int client_limit() const { return pool_.client_limit() * length(gpus_); }
  [[nodiscard]] bool has_mps() const { return pool_.plan().mps.control_program || pool_.plan().mps.foreign; }

  /// Seats for so many processes, with as many GPUs each. Their MPS daemons are ready.
  const launch::Launch& seat(int processes, int gpus_each, MpsMode mps);

 private:
  const BenchOptions& request_;
  Options options_;
  engine::SeatPool pool_;
  Ints gpus_;
};

}  // namespace gpuseat::measure
