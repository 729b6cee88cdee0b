#include <array>

#include "base/word_list.h"
#include "cli/arguments.h"
#include "cli/library.h"
#include "cli/manual.h"
#include "cli/messages.h"
#include "cli/submit.h"
#include "cli/via_pbs.h"
#include "config/options.h"
#include "config/variables.h"
#include "jobs/queue_log.h"
#include "monitor/recorder.h"
#include "mps/keeper.h"
#include "os/process.h"
#include "os/signals.h"
#include "reserve/mover.h"
#include "scheduler/pbs_tasks.h"

namespace gpuseat::cli {
namespace {

std::string overview() {
  std::string text =
      "gpuseat gives each process of a job its GPU, cores and memory, and runs MPS where they "
      "share.\n\nCommands:\n";
  for (const Command* command : public_commands())
    text += sformat("  {:<17}{}\n", command->name, command->summary);
  return text +
         "\nExample: mpirun -n 8 gpuseat run -- ./app\nMore: gpuseat COMMAND --help, gpuseat --version\n";
}

int dispatch(const Strings& arguments, Invocation& call) {
  if (arguments.empty()) throw Error("no command is given", "see `gpuseat --help`");
  const std::string& first = arguments.front();
  if (first == mps::kKeeperCommand) return mps::run_keeper({arguments.begin() + 1, arguments.end()});
  if (first == monitor::kRecorderCommand) return monitor::run_recorder();
  if (first == scheduler::kPbsTaskCommand)
    return scheduler::run_pbs_task({arguments.begin() + 1, arguments.end()}, call.env);
  if (first == kLibraryCommand) return serve_library({arguments.begin() + 1, arguments.end()});
  if (first == jobs::kHelperCommand)
    return run_job_helper({arguments.begin() + 1, arguments.end()}, call.env);
  if (first == kManualCommand && arguments.size() == 2) {
    write_manual(arguments.back());
    return 0;
  }
  if (first == reserve::kCheckpointCommand)
    return reserve::run_mover({arguments.begin() + 1, arguments.end()});
  if (first == "--version") {
    print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  for (const Command* command : commands()) {
    const Strings name = words(command->name);
    if (arguments.size() < name.size() || !std::equal(name.begin(), name.end(), arguments.begin())) continue;
    for (const config::OptionSpecs options :
         {config::seat_options(), config::reserve_options(), command->options})
      config::add_variables(call.settings, options, call.env);
    if (!parse_arguments(*command, {arguments.begin() + length(name), arguments.end()}, call)) return 0;
    if (command->seating != "") call.tables = config::add_files(call.settings, call.env);
    return command->run(call);
  }
  if (first != "help" && !holds<std::string>(arguments, "--help") && !holds<std::string>(arguments, "-h")) {
    Strings second_words;
    for (const Command* command : commands()) {
      if (command->name.starts_with(first + " ") && !command->summary.empty())
        second_words.push_back(words(command->name).back());
    }
    if (!second_words.empty())
      throw Error(sformat("`gpuseat {}` needs one more word", first),
                  "add one of " + join(second_words, ", "));
    throw Error(sformat("{} is not a command", quoted(first)), "see `gpuseat --help`");
  }
  print(overview());
  return 0;
}

int report_failure(std::string_view text, int status, const Invocation& call) {
  say_once("error", text, call.settings.text("runtime-dir", config::kDefaultRuntimeParent));
  if (status == 128 + SIGINT) os::die_of(SIGINT);
  return status;
}

}  // namespace
}  // namespace gpuseat::cli

int main(int count, char** arguments) {
  using namespace gpuseat;
  os::cover_closed_streams();
  cli::Invocation call;
  try {
    call.env = Environment::current();
    const Strings given(arguments + std::min(count, 1), arguments + count);
    if (count > 0 && without_directory(arguments[0]).starts_with(cli::kRshName))
      return scheduler::run_as_rsh(given, call.env);
    // This process and the helpers that it forks may wait or run for days.
    os::overwrite_arguments(arguments, config::without_env_values(given));
    const int status = cli::dispatch(given, call);
    if (status == cli::kInterrupted) os::die_of(SIGINT);
    return status;
  } catch (const Error& error) {
    return cli::report_failure(error.what(), error.status(), call);
  } catch (const std::exception& error) {
    return cli::report_failure(error.what(), kStatusFailure, call);
  }
}
