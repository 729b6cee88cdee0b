#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "cli/messages.h"
#include "cli/queue.h"
#include "config/options.h"
#include "exec/stop.h"
#include "ledger/ledger.h"
#include "os/files.h"
#include "os/spawn.h"
#include "report/job_views.h"

namespace gpuseat::cli {
namespace {

using reserve::Job;
using reserve::JobState;
using reserve::JobStore;

constexpr std::array kLogOptions{config::OptionSpec{"follow", "", "go on printing until the job has ended",
                                                    config::OptionSpec::kFlagOnly, 'f'}};
constexpr std::array kHistoryOptions{
    config::OptionSpec{"json", "", "print JSON", config::OptionSpec::kFlagOnly}};
constexpr std::array kRequeueOptions{config::kLedgerOption};
constexpr double kFollowSeconds = 0.1;

std::vector<Job> own_jobs(const JobStore& store) {
  return store.all([](const Error& error) { say("warning", error.what()); });
}

/// Those that the call names, or else all of which `usual` is true.
Strings chosen_jobs(const Invocation& call, const JobStore& store,
                    const std::function<bool(const Job&)>& usual) {
  Strings ids = queue_words(call);
  for (const std::string& id : ids) static_cast<void>(store.find(id));
  for (const Job& job : ids.empty() ? own_jobs(store) : std::vector<Job>()) {
    if (usual(job)) ids.push_back(job.id);
  }
  return ids;
}

int show_log(const Invocation& call) {
  const Strings ids = queue_words(call);
  if (ids.size() != 1) throw Error("`gpuseat queue log` takes one job's id", "see `gpuseat queue history`");
  const JobStore store(call.env);
  const Job job = store.find(ids.front());
  const os::ProcessWatch process(job.process);
  off_t shown = 0;
  for (bool more = true; more;) {
    more =
        call.settings.is_on("follow") && !job.is_over() && !process.wait(os::Deadline::after(kFollowSeconds));
    for (std::string text; !(text = os::read_from(store.log_path(job.id), shown)).empty();) print(text);
  }
  return 0;
}

int await_jobs(const Invocation& call) {
  const JobStore store(call.env);
  int status = 0;
  for (const std::string& id : chosen_jobs(call, store, [](const Job& job) { return !job.is_over(); })) {
    Job job = store.find(id);
    for (; !job.is_over(); job = store.find(id))
      static_cast<void>(os::ProcessWatch(job.process).wait(os::Deadline::never()));
    if (job.state == JobState::kDone) continue;
    say("warning",
        sformat("job {} ended as {}; see `gpuseat queue log {}`", id, job_state_name(job.state), id));
    if (status == 0) status = job.status.value_or(0) == 0 ? 1 : *job.status;
  }
  return status;
}

int show_history(const Invocation& call) {
  const JobStore store(call.env);
  const std::vector<Job> jobs = own_jobs(store);
  print(call.settings.is_on("json") ? report::jobs_json(jobs, store) : report::jobs_text(jobs));
  return 0;
}

/// As it was submitted: in its directory, with its variables. Returns why not, or empty text.
std::string submit_again(const Job& job, const ledger::Ledger& ledger) {
  if (!job.is_over()) return "it has not ended; see `gpuseat queue`";
  // The last attempt's request has the job's id, and lasts until all of its tree has gone.
  const os::Deadline deadline = os::Deadline::after(2 * exec::kGraceSeconds);
  for (os::Backoff backoff; ledger.find(job.id);) {
    if (!backoff.wait(deadline)) return "what it started still runs; see `gpuseat queue`";
  }
  // A killed guard leaves its files, and may have gone only since the last sweep.
  if (os::exists(ledger.path_of(job.id))) ledger.sweep(true);
  Strings command{os::own_executable(), "submit", "--again", job.id};
  append(command, job.arguments);
  const os::Finished submitter = os::run_forked(
      [&](const os::Descriptor& output) {
        os::keep_only_descriptors({-1, -1, output.get()});
        ::umask(job.umask);
        const int reason = ::chdir(job.directory.c_str()) == 0 ? os::execute(command, job.env) : errno;
        print_to_errors(
            sformat("cannot start in {}: {}; submit it anew", quoted(job.directory), errno_text(reason)));
        return kStatusFailure;
      },
      os::Deadline::never());
  return submitter.status == 0 ? "" : std::string(trim(submitter.output));
}

int requeue(const Invocation& call) {
  const JobStore store(call.env);
  const ledger::Ledger ledger(call.settings.text("reserve-dir"));
  // A request from before a reboot would still have the job's id.
  ledger.sweep(true);
  std::vector<Job> jobs;
  for (const std::string& id :
       chosen_jobs(call, store, [](const Job& job) { return job.state == JobState::kInterrupted; }))
    jobs.push_back(store.find(id));
  // One that follows another must find that one queued.
  std::sort(jobs.begin(), jobs.end(),
            [](const Job& one, const Job& other) { return one.submitted < other.submitted; });
  int status = 0;
  for (const Job& job : jobs) {
    const std::string failure = submit_again(job, ledger);
    if (failure.empty()) print(job.id + "\n");
    if (failure.empty()) continue;
    say("error", sformat("job {} is not queued again: {}", job.id, failure));
    status = kStatusFailure;
  }
  return status;
}

constexpr auto kJobCommands = std::to_array<Command>({
    {"queue log", "Print what a submitted job has written", "gpuseat queue log [-f] ID", kLogOptions, true,
     show_log, true, ""},
    {"queue wait",
     "Wait for submitted jobs, or for all of yours",
     "gpuseat queue wait [ID...]",
     {},
     true,
     await_jobs,
     true,
     ""},
    {"queue history", "List the jobs that you have submitted", "gpuseat queue history [--json]",
     kHistoryOptions, false, show_history, false, ""},
    {"queue requeue", "Queue ended jobs again, or all that were interrupted", "gpuseat queue requeue [ID...]",
     kRequeueOptions, true, requeue, true, kSettingsFiles},
});

}  // namespace

std::span<const Command> job_commands() { return kJobCommands; }

}  // namespace gpuseat::cli
