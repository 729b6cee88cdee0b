#include "batch/options.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/messages.h"
#include "config/options.h"
#include "launch/launch.h"
#include "os/files.h"
#include "script/job_script.h"

namespace gpuseat::cli {
namespace {

/// The options of a command that is `gpuseat batch`, which must make sense in a job.
std::optional<config::Settings> batch_in(const Strings& command) {
  if (command.size() < 2 || command[0].substr(command[0].rfind('/') + 1) != "gpuseat" ||
      command[1] != "batch")
    return std::nullopt;
  Invocation batch;
  if (!parse_arguments(batch_command(), {command.begin() + 2, command.end()}, batch) ||
      (batch.files.empty() && batch.operands.empty()))
    throw Error("the batch names no tasks", "add a task file, or --each, --grid or --table and a program");
  if (batch.files == Strings{"-"} || batch.operands == Strings{"-"})
    throw Error("a job has no standard input to read tasks from", "put them in a file that all nodes see");
  batch::read_batch_options(batch.settings);
  return batch.settings;
}

int write_script(const Invocation& call) {
  Options options = config::read_options(call.settings);
  const script::JobSpec request = script::make_request(call.settings, script::read_site(call.tables),
                                                       call.env, call.operands, batch_in(call.operands));
  if (!options.topology.empty() && request.gpus_per_node > 0 && !request.runs_batch) {
    // What the ranks would refuse after hours in the queue is refused now.
    options.ranks = request.ranks_per_node;
    options.cores_per_rank.reset();
    launch::prepare(options, {}, launch::Purpose::kShow);
  }
  const std::string text = script::job_script(request, os::own_executable());
  if (!call.settings.is_on("submit")) {
    print(text);
    return 0;
  }
  const scheduler::Submission submission = scheduler::submit(request.scheduler, text, call.env);
  print_to_errors(submission.remarks);
  for (const std::string& note : request.notes) say("note", note);
  print(submission.id + "\n");
  return 0;
}

}  // namespace

const Command& script_command() {
  static const Command command{.name = "script",
                               .summary = "Write or submit a job for Slurm, PBS, LSF, Flux or Grid Engine",
                               .usage = "gpuseat script [--submit] [OPTIONS] -- PROGRAM [ARGUMENTS]",
                               .options = script::script_options(),
                               .takes_program = true,
                               .run = write_script,
                               .unused = "local-rank local-size"};
  return command;
}

}  // namespace gpuseat::cli
