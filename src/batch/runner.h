#pragma once

#include "batch/cards.h"
#include "batch/intake.h"
#include "batch/tagged_output.h"

namespace gpuseat::batch {

/// Who else takes tasks from the journal.
enum class Company {
  kNone,
  kOtherJobs,
  kPeers,  ///< copies under one launcher, which kills all when one fails, so none leaves while another works
};

/// All that a batch does to the world besides its journal, so that tests can stand in for it.
struct Machine {
  Cards& cards;
  exec::Supervisor& supervisor;
  engine::Clock clock;
  std::string host;
  std::optional<double> job_seconds_left = {};
  /// Of a reservation, whose limit may be extended.
  std::function<std::optional<double>()> reserved_seconds_left = [] { return std::nullopt; };
  /// The script that adds the tasks, if this copy is to run one.
  std::optional<exec::Program> script = {};
  /// Once the engine has that, and so its claim.
  std::function<void()> on_script_start = [] {};
  /// Hears of each attempt once the journal has its end.
  std::function<void(const TaskSeat&, const TaskEnd&)> on_task_end = [](const TaskSeat&, const TaskEnd&) {};
};

struct Ending {
  int ran = 0;  ///< tasks that this copy brought to an end
  double seconds = 0;
  int most_at_once = 0;
  std::string reason;    ///< why it left tasks unstarted, if it did
  bool stopped = false;  ///< by a signal or the time limit
  bool interrupted = false;
  std::optional<int> script_status = {};  ///< unless the script ran to its end, and succeeded
  std::vector<SharingFound> findings = {};
};

/// Of the journal's unfinished tasks.
Workload workload_of(const Journal& journal);

/// Runs the journal's unfinished tasks, and those that the intake brings meanwhile.
Ending run_tasks(Journal& journal, Intake& intake, const Machine& machine, const BatchOptions& options,
                 Company company, const Console& console);

}  // namespace gpuseat::batch
