#pragma once

#include <deque>

#include "measure/probe.h"

namespace gpuseat::measure {

/// One call, repeated by one or more threads at once. Times are in seconds.
struct Timing {
  double first = 0;  ///< the median of the threads' first calls
  double low = 0;    ///< the 10th percentile of the warmed-up calls
  double median = 0;
  double high = 0;  ///< the 90th
  double calls_per_second = 0;
};

/// A thread of a probe, by its own account.
struct Worker {
  std::string uuid;
  int gpu = -1;  ///< a position in Node::gpus
  int meant_gpu = -1;
  bool under_mps = false;
  double setup_seconds = 0;
};

/// A running gpuseat-timer in each seat of a launch.
class Timers {
 public:
  struct Setup {
    std::string program;
    std::size_t bytes = 0;
    int threads = 1;
    bool main_thread_chooses = false;
  };

  Timers(const launch::Launch& launch, const Setup& setup);
  Timers(const Timers&) = delete;
  Timers& operator=(const Timers&) = delete;
  ~Timers();

  [[nodiscard]] const std::vector<Worker>& workers() const { return workers_; }
  /// "launch", "to-host" or "to-device", by these ranks at once.
  Timing time(std::string_view call, double seconds, const Ints& ranks);

 private:
  int threads_;
  std::deque<Probe> probes_;
  std::vector<Worker> workers_;
};

}  // namespace gpuseat::measure
