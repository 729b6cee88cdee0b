#include <array>

#include "base/word_list.h"
#include "cli/arguments.h"
#include "cli/help.h"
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

bool begins_with_name(const Strings& arguments, const Command& command) {
  const Strings name = words(command.name);
  return arguments.size() >= name.size() && std::equal(name.begin(), name.end(), arguments.begin());
}

void read_variables(const Command& command, Invocation& call) {
  for (const config::OptionSpecs options : {config::seat_options(), config::reserve_options()}) {
    for (const config::OptionSpec& spec : options) {
      // The command's own option of that name means something else, as with `add --wait`.
      if (std::ranges::count(command.options, spec.name, &config::OptionSpec::name) == 0)
        config::add_variables(call.settings, {&spec, 1}, call.env);
    }
  }
  config::add_variables(call.settings, command.options, call.env);
}

/// For words that begin with no command's name.
Error unknown_command(const Strings& typed) {
  const bool is_family = !family_help(typed.front()).empty();
  Strings known;
  for (const Command* command : public_commands()) {
    const Strings name = words(command->name);
    if (!is_family || (name.size() > 1 && name.front() == typed.front()))
      known.push_back(is_family ? name.back() : name.front());
  }
  const std::string guess = did_you_mean(is_family && typed.size() > 1 ? typed[1] : typed.front(), known);
  if (is_family)
    return {typed.size() > 1 && !typed[1].starts_with('-')
                ? sformat("`gpuseat {}` does not take {}", typed.front(), quoted(typed[1]))
                : sformat("`gpuseat {}` needs one more word", typed.front()),
            guess.empty() ? "give one of " + join(known, ", ") : guess};
  return {sformat("{} is not a command", quoted(typed.front())),
          guess.empty() ? "see `gpuseat --help`" : guess};
}

std::string help_on(const Strings& topic) {
  if (topic.empty() || topic.front().starts_with('-')) return overview();
  for (const Command* command : public_commands()) {
    if (begins_with_name(topic, *command)) return command_help(*command, true);
  }
  if (std::string family = family_help(topic.front()); !family.empty()) return family;
  throw unknown_command(topic);
}

int dispatch(const Strings& arguments, Invocation& call) {
  if (arguments.empty() || arguments.front() == "help") {
    print(help_on({arguments.begin() + std::min(length(arguments), 1), arguments.end()}));
    return 0;
  }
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
  if (first == kManualCommand && arguments.size() == 1) {
    print(reference_tables());
    return 0;
  }
  if (first == reserve::kCheckpointCommand)
    return reserve::run_mover({arguments.begin() + 1, arguments.end()});
  if (first == "--version") {
    print("gpuseat " GPUSEAT_VERSION "\n");
    return 0;
  }
  for (const Command* command : commands()) {
    if (!begins_with_name(arguments, *command)) continue;
    const Strings name = words(command->name);
    const bool has_second_word = name.size() == 1 && arguments.size() > 1 && !arguments[1].starts_with('-');
    if (has_second_word && !command->takes_program && !family_help(first).empty()) break;
    read_variables(*command, call);
    if (!parse_arguments(*command, {arguments.begin() + length(name), arguments.end()}, call)) return 0;
    refuse_flag_variables(*command, call.env);
    if (command->seating != "") call.tables = config::add_files(call.settings, call.env);
    return command->run(call);
  }
  if (!holds<std::string>(arguments, "--help") && !holds<std::string>(arguments, "-h"))
    throw unknown_command(arguments);
  print(help_on(arguments));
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
  } catch (const std::bad_alloc&) {
    return cli::report_failure(
        "there is too little memory; raise the limit of `ulimit -v` or of the job, or give it less at once",
        kStatusFailure, call);
  } catch (const std::exception& error) {
    return cli::report_failure(error.what(), kStatusFailure, call);
  }
}
