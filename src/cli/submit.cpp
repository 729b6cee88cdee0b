#include "cli/submit.h"

#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/queue.h"
#include "cli/recording.h"
#include "cli/run.h"
#include "config/variables.h"
#include "exec/on_end.h"
#include "jobs/dispatcher.h"
#include "jobs/job_process.h"
#include "os/binding.h"
#include "os/files.h"
#include "programs/escapes.h"
#include "reserve/reservation.h"

namespace gpuseat::cli {
namespace {

constexpr auto kSubmitOptions = std::to_array<config::OptionSpec>({
    {"name", "NAME", "show the job under this name, which also serves as its id",
     config::OptionSpec::kFlagOnly},
    {"after", "ID", "start only when this job of yours has succeeded; may be repeated",
     config::OptionSpec::kRepeatedFlag},
    exec::kOnEndOption,
    kTimeLimitOption,
    config::kReportOption,
    config::kReportIntervalOption,
});
constexpr std::size_t kLongestName = 100;

/// With what --reserve and --gpus-per-rank mean for each other in a job without a GPU.
reserve::Terms job_terms(config::Settings& settings, const std::vector<config::TableEntry>& tables) {
  const auto flag = [&](const char* name) {
    const config::Setting* setting = settings.find(name);
    return setting != nullptr && setting->level == config::Level::kFlag ? setting : nullptr;
  };
  if (flag("reserve") == nullptr && flag("gpus-per-rank") != nullptr && settings.text("gpus-per-rank") == "0")
    settings.offer("reserve", {{"none"}, "--gpus-per-rank"});
  const config::Setting one_card{{"1"}, "`gpuseat submit`"};
  reserve::Terms terms = reserve::read_terms(
      settings, tables, [] { return false; }, &one_card);
  if (!terms.count) {
    throw Error("a variable or a settings file says `reserve = none`, which for a job means no GPU at all",
                "give --reserve 1 for a GPU, or --reserve none for a job without one");
  }
  if (terms.count > 0) return terms;
  for (const char* name : {"gpus", "map-gpu", "share", "mem-limit", "gpus-per-rank"}) {
    if (flag(name) != nullptr && (name != std::string_view("gpus-per-rank") || flag(name)->text() != "0"))
      throw flag(name)->refuse("cannot go with a job that has no GPU", "leave it out, or reserve a GPU");
  }
  settings.offer("gpus-per-rank", {{"0"}, terms.origin});
  return terms;
}

/// Throws for all that can be seen to go wrong. `env` loses what ties it to the caller's reservation.
jobs::ResolvedTask resolve_task(const Invocation& call, Environment& env) {
  if (call.operands.empty())
    throw Error("no program is named", "write it after --, as in `gpuseat submit -- ./app`");
  jobs::ResolvedTask task{
      .command = call.operands, .seating = call.settings, .on_end = call.settings.text("on-end")};
  task.terms = job_terms(task.seating, call.tables);
  const Options options = config::read_options(task.seating);
  task.recording = record_request(call, run_command(), call.operands);
  const std::vector<std::string_view> command(call.operands.begin(), call.operands.end());
  if (const auto error = programs::leaves_seat(command)) throw Error(*error);
  if (!task.on_end.empty()) exec::check_on_end(task.on_end, env);
  reserve::leave_reservations(env, options);
  rank::leave_launch(env);
  task.cpus = os::affinity().value_or(IdSet());
  task.request = reserve::request_for(task.terms, options, env);
  const ledger::Ledger ledger(options.ledger_directory);
  ledger.require_writable();
  task.ledger_directory = ledger.path();
  return task;
}

std::string job_name(const config::Settings& settings) {
  const config::Setting* name = settings.find("name");
  if (name == nullptr) return "";
  std::string text = name->text();
  if (text.size() > kLongestName || text.starts_with('-') || ledger::is_id(lower(text)) ||
      trim(text) != text ||
      std::ranges::any_of(text, [](unsigned char letter) { return letter < ' ' || letter == ','; })) {
    throw name->refuse(
        "cannot name a job",
        sformat("give up to {} letters without a comma, that look like no id and no option", kLongestName));
  }
  return text;
}

/// Better now than in the morning.
void require_program(const std::string& program, const Environment& env) {
  const auto status = contains(program, "/") ? os::file_status(program) : std::nullopt;
  if (!status && (contains(program, "/") || !os::find_program(program, env.get("PATH")))) {
    throw Error(sformat("cannot find the program {}", quoted(program)),
                "check its path and PATH, or write ./ before a program in this directory", kStatusNotFound);
  }
  if (status && (!S_ISREG(status->st_mode) || ::access(program.c_str(), X_OK) != 0))
    throw Error(sformat("cannot run {}", quoted(program)), "check that it is a program and may be executed",
                kStatusNotExecutable);
}

int submit(const Invocation& call) {
  Environment env = call.env;
  jobs::SubmittedJob job;
  job.name = job_name(call.settings);
  job.task = resolve_task(call, env);
  const jobs::JobStore store = own_store(env);
  job.after = named_jobs(store, split(lower(call.settings.text("after")), ','));
  // A job that it follows may still make the program.
  if (job.after.empty()) require_program(call.operands.front(), env);
  job.submitted = os::wall_time();
  job.directory = os::real_path(".");
  ::umask(job.umask = ::umask(0));
  job.command = shell_line(config::without_env_values(call.operands));
  env.apply({{os::kDetachVariable, std::nullopt}});
  job.variables = env.entries();
  print(store.submit(std::move(job)) + "\n");
  return 0;
}

constexpr Command kSubmitCommand{"submit",
                                 "Queue a job, print its id and return",
                                 "gpuseat submit [--name NAME] [--after ID] [OPTIONS] -- PROGRAM [ARGUMENTS]",
                                 kSubmitOptions,
                                 true,
                                 submit,
                                 false,
                                 {},
                                 true};

}  // namespace

const Command& submit_command() { return kSubmitCommand; }

jobs::ResolvedTask task_from_arguments(const jobs::SubmittedJob& job) {
  Invocation call{job.environment()};
  if (::chdir(job.directory.c_str()) != 0)
    throw Error(sformat("cannot enter {}: {}", quoted(job.directory), errno_text(errno)),
                "submit the job anew");
  for (const config::OptionSpecs options :
       {config::seat_options(), config::reserve_options(), kSubmitCommand.options})
    config::add_variables(call.settings, options, call.env);
  parse_arguments(kSubmitCommand, job.arguments, call);
  call.tables = config::add_files(call.settings, call.env);
  Environment env = call.env;
  return resolve_task(call, env);
}

int run_job_helper(const Strings& arguments, const Environment& env) {
  if (arguments.size() < 3)
    throw Error(sformat("{} is run by gpuseat itself", jobs::kHelperCommand), "use `gpuseat submit`");
  const std::string& word = arguments[0];
  const jobs::JobStore store(arguments[1], env);
  if (word == jobs::kOnEndWord) return jobs::run_on_end_process(store, arguments[2], say);
  if (word != jobs::kRunWord)
    return jobs::run_dispatcher(store, arguments[2], env, word == jobs::kStandByWord);
  const auto ready = [](launch::Launch& launch, const std::optional<monitor::RecordRequest>& recording) {
    get_ready(launch, first_numbers(length(launch.plan.seats)), recording);
  };
  return jobs::run_job_process(store, arguments[2], ready, say);
}

}  // namespace gpuseat::cli
