#pragma once

#include "engine/seat_pool.h"
#include "exec/supervisor.h"
#include "search/reading.h"
#include "tune/confinement.h"
#include "tune/workspace.h"

namespace gpuseat::tune {

/// One run of the program, or of a check.
struct Run {
  std::string directory;
  std::string log;
  double started = 0;
  double ended = 0;
  int status = 0;
};

struct Trial {
  std::vector<Run> runs;
  double seconds = 0;
  std::optional<Run> failed;  ///< the first that did, after which the others were stopped
  bool timed_out = false;
  int signal = 0;          ///< that tune itself got
  bool dismissed = false;  ///< by its watcher
  std::int64_t task_mib = 0;
  double task_host_mib = 0;
};

/// Hears of each reading of the copies on the first card. It says which to hold, or nothing to stop them all.
using Watcher = std::function<std::optional<Ints>(const search::TaskReadings&, double now)>;

/// Runs the program in the seats of a pool, and times it.
class TrialRunner {
 public:
  TrialRunner(engine::SeatPool& pool, const Workspace& workspace, const Confinement& confinement)
      : pool_(pool), workspace_(workspace), confinement_(confinement) {}

  /// A copy in every seat. A seat that comes free in the first `refill_seconds` gets another.
  Trial run_copies(const std::string& name, const Strings& command, double refill_seconds,
                   double most_seconds, const Watcher& watcher = {});
  /// One process that seats its own, such as a launcher.
  Trial run_job(const std::string& name, const Strings& command, double most_seconds);
  /// A shell command in the directory of an earlier run. Its standard output is in the log.
  Trial run_check(const std::string& command, const Run& checked, const Run& reference, double most_seconds);

 private:
  class Runs;

  engine::SeatPool& pool_;
  const Workspace& workspace_;
  const Confinement& confinement_;
  std::unique_ptr<exec::Supervisor> supervisor_ =
      exec::make_supervisor(exec::Ground::kBackground, exec::stop_signals());
};

}  // namespace gpuseat::tune
