#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "cli/messages.h"
#include "cli/recording.h"
#include "cli/run.h"
#include "config/variables.h"
#include "engine/copies.h"
#include "os/files.h"
#include "os/spawn.h"
#include "reserve/jobs.h"
#include "reserve/reservation.h"
#include "reserve/waiting.h"

namespace gpuseat::cli {
namespace {

using reserve::JobState;

constexpr auto kSubmitOptions = std::to_array<config::OptionSpec>({
    {"after", "ID", "start only when this job of yours has succeeded; may be repeated",
     config::OptionSpec::kRepeatedFlag},
    kTimeLimitOption,
    config::kReportOption,
    config::kReportIntervalOption,
    {"again", "ID", "", config::OptionSpec::kFlagOnly},
});
constexpr int kSubmitterDescriptor = 3;

bool is_new_job(const Invocation& call) { return call.settings.find("again") == nullptr; }

/// One job, from the queue to its end, in a process that no terminal or shell knows of.
class SubmittedJob {
 public:
  SubmittedJob(const Invocation& call, const reserve::JobStore& store, const reserve::Job& job)
      : call_(call), store_(store), job_(job) {}

  /// `submitter` gets empty text once the job is queued, or else why it is not.
  void run(reserve::Terms terms, Options options, os::Channel submitter) {
    terms.id = job_.id;
    terms.held_back = [this] { return unfinished_predecessor(); };
    terms.on_queued = [&] {
      // Only now, so that a job which cannot be queued again keeps the state that it had.
      if (!is_new_job(call_)) store_.note_queued(job_.id);
      submitter.send("");
      submitter.close();
      store_.sync(job_.id);
    };
    try {
      // At once, or it would look interrupted.
      if (is_new_job(call_)) store_.note_queued(job_.id);
      Environment env = call_.env;
      rank::leave_launch(env);
      const reserve::Reservation reservation(terms, call_.operands, options, env, say);
      run_program(options, env, reservation);
    } catch (const Error& error) {
      if (submitter.descriptor() >= 0) return static_cast<void>(submitter.send(error.what()));
      say("error", error.what());
      const JobState state = state_after(error);
      store_.note_ended(job_.id, state,
                        state == JobState::kFailed ? std::optional(error.status()) : std::nullopt);
    }
    store_.sync(job_.id);
  }

 private:
  void run_program(const Options& options, const Environment& env, const reserve::Reservation& reservation) {
    launch::Launch launch = launch::prepare(options, env, launch::Purpose::kRun);
    const ledger::Ledger ledger(options.ledger_directory);
    const ledger::Entry granted = ledger.find(job_.id).value_or(ledger::Entry());
    store_.note_started(job_.id, granted.labels_of(granted.taken));
    get_ready(launch, first_numbers(length(launch.plan.seats)),
              record_request(call_, run_command(), call_.operands));
    const engine::CopiesEnding ending =
        engine::run_copies(launch, call_.operands, reservation.lifeline(), say);
    const ledger::Entry request = ledger.find(job_.id).value_or(ledger::Entry());
    JobState state = ending.status == 0 ? JobState::kDone : JobState::kFailed;
    // As at a shutdown. A program that saves its state and ends with 0 has not finished either.
    if (ending.terminated || ending.warned) state = JobState::kInterrupted;
    if (reservation.cut_short()) state = JobState::kTimedOut;
    if (request.cancelled) state = JobState::kCancelled;
    store_.note_ended(job_.id, state, ending.status);
  }

  [[nodiscard]] std::string unfinished_predecessor() const {
    for (const std::string& id : job_.after) {
      const reserve::Job other = store_.find(id);
      if (!other.is_over()) return "after job " + id;
      if (other.state == JobState::kDone) continue;
      throw Error(
          sformat("job {}, which this one was to follow, ended as {}", id, job_state_name(other.state)),
          sformat("queue both again with `gpuseat queue requeue {} {}`", id, job_.id));
    }
    return "";
  }

  [[nodiscard]] JobState state_after(const Error& error) const {
    if (error.cause() == reserve::cancellation(job_.id).cause()) return JobState::kCancelled;
    for (const reserve::Job& other :
         job_.after.empty() ? std::vector<reserve::Job>() : store_.all([](const Error&) {})) {
      if (holds(job_.after, other.id) && other.is_over() && other.state != JobState::kDone)
        return other.state == JobState::kInterrupted ? JobState::kInterrupted : JobState::kSkipped;
    }
    return JobState::kFailed;
  }

  const Invocation& call_;
  const reserve::JobStore& store_;
  const reserve::Job& job_;
};

reserve::Job describe_job(const Invocation& call, const reserve::JobStore& store) {
  if (call.operands.empty())
    throw Error("no program is named", "write it after --, as in `gpuseat submit -- ./app`");
  const mode_t mask = ::umask(0);
  ::umask(mask);
  reserve::Job job{call.settings.text("again", ledger::random_id()),
                   os::wall_time(),
                   os::absolute_path("."),
                   mask,
                   call.arguments,
                   shell_line(config::without_env_values(call.operands)),
                   split(lower(call.settings.text("after")), ','),
                   call.env};
  for (const std::string& id : job.after) static_cast<void>(store.find(id));
  // Better now than in the morning. A job that it follows may still make the program.
  const std::string& program = call.operands.front();
  if (job.after.empty() &&
      !(contains(program, "/") ? os::exists(program)
                               : os::find_program(program, call.env.get("PATH")).has_value())) {
    throw Error(sformat("cannot find the program {}", quoted(program)),
                "check its path and PATH, or write ./ before a program in this directory", kStatusNotFound);
  }
  return job;
}

int submit(const Invocation& call) {
  const Options options = config::read_options(call.settings);
  const config::Setting one_card{{"1"}, "`gpuseat submit`"};
  const reserve::Terms terms = reserve::read_terms(
      call.settings, call.tables, [] { return false; }, &one_card);
  if (!terms.count)
    throw Error("a submitted job always waits for a GPU", "give --reserve a number or a fraction");
  static_cast<void>(record_request(call, run_command(), call.operands));
  const reserve::JobStore store(call.env);
  const reserve::Job job = describe_job(call, store);
  const bool is_new = is_new_job(call);
  if (is_new) store.create(job);

  auto ends = os::Channel::make();
  const os::Descriptor log = store.open_log(job.id);
  os::fork_detached([&] {
    os::keep_only_descriptors({-1, log.get(), log.get(), ends.second.descriptor()});
    os::reset_signals();
    ::prctl(PR_SET_NAME, "gpuseat-job");
    SubmittedJob(call, store, job).run(terms, options, os::Channel(os::Descriptor(kSubmitterDescriptor)));
    return 0;
  });
  ends.second.close();
  const auto refusal = ends.first.receive();
  if (refusal && refusal->bytes.empty()) {
    print(job.id + "\n");
    return 0;
  }
  if (is_new) store.remove(job.id);
  throw refusal ? Error::relayed(refusal->bytes) : Error("the job's process was killed", "submit it again");
}

constexpr Command kSubmitCommand{"submit",
                                 "Queue a job for a GPU, print its id and return",
                                 "gpuseat submit [--after ID] [OPTIONS] -- PROGRAM [ARGUMENTS]",
                                 kSubmitOptions,
                                 true,
                                 submit,
                                 false,
                                 {},
                                 true};

}  // namespace

const Command& submit_command() { return kSubmitCommand; }

}  // namespace gpuseat::cli
