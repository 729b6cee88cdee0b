#include "jobs/job_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "config/variables.h"
#include "engine/copies.h"
#include "exec/on_end.h"
#include "os/binding.h"
#include "os/files.h"
#include "os/process_list.h"
#include "os/signals.h"
#include "os/spawn.h"
#include "rank/gpu_mask.h"
#include "reserve/deferred_end.h"
#include "reserve/reservation.h"
#include "reserve/waiting.h"

namespace gpuseat::jobs {
namespace {

constexpr int kJobClaimDescriptor = 3;
constexpr int kJobRequestDescriptor = 4;
/// A shutdown signals all processes in no set order, so the program may be gone before this process hears of
/// it. The GPU idles meanwhile, so the wait is short unless the program has died of such a signal.
constexpr double kSecondsAfterSignal = 1;
constexpr double kSecondsAfterExit = 0.2;

/// An exec, since the loader and `ps` go by the variables and arguments that a process has started with.
pid_t start_helper(const JobStore& store, const SubmittedJob& job, const char* word, const Ints& files) {
  return os::fork_child([&] {
    const os::Descriptor log = os::Descriptor::open(store.log_path(job.id), O_WRONLY | O_CREAT | O_APPEND);
    Ints descriptors{-1, log.get(), log.get()};
    append(descriptors, files);
    ::setsid();
    os::keep_only_descriptors(descriptors);
    os::reset_signals();
    ::umask(job.umask);
    Environment env = job.environment();
    env.set(os::kDetachVariable, "1");
    Strings arguments{kHelperCommand, word, store.directory(), job.id, "--"};
    append(arguments, config::without_env_values(job.task.value().command));
    return os::execute_self(arguments, env);
  });
}

bool is_shutting_down(int status, double seconds_run) {
  const os::HeldSignals signals({SIGTERM});
  const bool by_signal = holds<int>({128 + SIGTERM, 128 + SIGHUP, 128 + SIGKILL}, status);
  const auto deadline =
      os::Deadline::after(by_signal ? kSecondsAfterSignal : std::min(seconds_run, kSecondsAfterExit));
  pollfd signal{signals.descriptor(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(::poll(&signal, 1, deadline.left_ms())) > 0;
}

struct JobEnd {
  JobState state = JobState::kFailed;
  std::optional<int> status = {};
};

/// It keeps its turn.
JobEnd queue_again(JobAttempt attempt, const ledger::Entry& request, JobFile& file) {
  ++attempt.times_displaced;
  attempt.priority = request.priority;
  attempt.time_limit = request.time_limit;
  file.note_queued(attempt);
  return {JobState::kWaiting};
}

JobEnd run_task(const SubmittedJob& job, JobFile& file, const GetReady& get_ready, const launch::Say& say) {
  const ResolvedTask& task = job.task.value();
  reserve::KeptTurn turn{job.id, job.arrival, job.since, os::Descriptor(kJobRequestDescriptor)};
  if (::chdir(job.directory.c_str()) != 0) {
    throw Error(sformat("cannot enter {}: {}", quoted(job.directory), errno_text(errno)),
                sformat("make it again, and run `gpuseat queue requeue {}`", job.id));
  }
  static_cast<void>(os::set_affinity(task.cpus));
  Options options = config::read_options(task.seating);
  options.ledger_directory = task.ledger_directory;
  reserve::Terms terms = task.terms;
  if (job.times_displaced > 0) terms.patience_seconds.reset();
  if (terms.patience_seconds) {
    const double waited = static_cast<double>(ledger::nanoseconds_since_boot() - job.arrival) / 1e9;
    terms.patience_seconds = std::max(*terms.patience_seconds - waited, 0.0);
  }
  Environment env = job.environment();
  const reserve::Reservation reservation(terms, task.command, options, env, say, std::move(turn));
  // The directory of that name may have been made anew during the wait.
  static_cast<void>(::chdir(job.directory.c_str()) == 0);
  launch::Launch launch = launch::prepare(options, env, launch::Purpose::kRun);
  for (const Gpu& gpu : terms.count == 0 ? launch.plan.node.gpus : std::vector<Gpu>()) {
    // To Level Zero an empty mask means all.
    if (gpu.vendor != Vendor::kIntel) launch.env.set(rank::mask_variable(gpu.vendor), "");
  }
  const ledger::Ledger ledger(options.ledger_directory);
  const auto request = [&] { return ledger.find(job.id).value_or(ledger::Entry()); };
  const ledger::Entry granted = request();
  file.note_started(granted.labels_of(granted.taken));
  get_ready(launch, task.recording);
  const os::Stopwatch clock;
  const reserve::DeferredEnd deferred(terms.background);
  const engine::CopiesEnding ending = engine::run_copies(launch, task.command, reservation.lifeline(), say);
  if (request().cancelled) return {JobState::kCancelled, ending.status};
  if (const ledger::Entry last = request(); last.displaced) return queue_again(job, last, file);
  if (reservation.cut_short()) return {JobState::kTimedOut, ending.status};
  // A program that saves its state and ends with 0 has not finished either.
  if (ending.terminated || ending.warned || is_shutting_down(ending.status, clock.seconds()))
    return {request().cancelled ? JobState::kCancelled : JobState::kInterrupted, ending.status};
  return {ending.status == 0 ? JobState::kDone : JobState::kFailed, ending.status};
}

}  // namespace

void start_job_process(const JobStore& store, const SubmittedJob& job, const os::Descriptor& claim,
                       const os::Descriptor& request) {
  start_helper(store, job, kRunWord, {claim.get(), request.get()});
}

pid_t start_on_end_process(const JobStore& store, const SubmittedJob& job) {
  return start_helper(store, job, kOnEndWord, {});
}

int run_job_process(const JobStore& store, const std::string& id, const GetReady& get_ready,
                    const launch::Say& say) {
  ::prctl(PR_SET_NAME, "gpuseat-job");
  for (const int descriptor : {kJobClaimDescriptor, kJobRequestDescriptor}) {
    if (::fcntl(descriptor, F_SETFD, FD_CLOEXEC) != 0)
      throw Error(sformat("{} is run by gpuseat itself", kHelperCommand), "use `gpuseat submit`");
  }
  auto file = store.open(id, O_RDWR);
  if (!file) throw no_such_job(id);
  JobEnd ending{JobState::kCancelled};
  try {
    ending = run_task(store.read(*file), *file, get_ready, say);
  } catch (const reserve::GuardKilled&) {
    return kStatusFailure;  // the job waits on, and gets another process
  } catch (const reserve::Cancelled& error) {
    say("error", error.what());
  } catch (const Error& error) {
    say("error", error.what());
    const bool has_started = store.read(*file).state == JobState::kRunning;
    ending = has_started && is_shutting_down(0, kSecondsAfterExit)
                 ? JobEnd{JobState::kInterrupted}
                 : JobEnd{JobState::kFailed, error.status()};
  }
  if (ending.state != JobState::kWaiting) store.end(id, *file, ending.state, ending.status);
  file->sync();
  return 0;
}

int run_on_end_process(const JobStore& store, const std::string& id, const launch::Say& say) {
  ::prctl(PR_SET_NAME, "gpuseat-on-end");
  auto file = store.open(id, O_RDWR);
  if (!file) return 0;
  SubmittedJob job;
  {
    const os::ByteLock lock = file->lock();
    job = store.read(*file);
    if (!job.is_over() || job.has_run_on_end) return 0;
    file->note_on_end();
  }
  // A job that has failed for want of its directory still has that to tell.
  static_cast<void>(::chdir(job.directory.c_str()) == 0);
  const std::string failure = exec::run_on_end(
      job.task.value().on_end, job.environment(),
      {{"ID", id},
       {"NAME", job.name},
       {"STATE", std::string(job_state_name(job.state))},
       {"STATUS", job.status ? std::to_string(*job.status) : ""},
       {"SECONDS", job.started && job.ended ? sformat("{:.0f}", *job.ended - *job.started) : ""},
       {"COMMAND", job.command},
       {"GPUS", job.gpus},
       {"LOG", store.log_path(id)}});
  if (!failure.empty()) say("warning", failure);
  return 0;
}

}  // namespace gpuseat::jobs
